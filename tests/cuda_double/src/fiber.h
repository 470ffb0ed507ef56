// Stacks that the processor can be switched between, without the system call that swapcontext makes.
#pragma once

namespace cuda_double {

// A suspended computation: its stack pointer, above which its registers are saved.
using Context = void*;

// Suspends the caller into `from`, and resumes `to`.
extern "C" void cuda_double_switch(Context* from, Context to);

class Stack {
    char* top;

public:
    Stack();

    // Abandons whatever was on the stack. Resuming the result calls `entry`, which must not return.
    Context start(void (*entry)());
};

}  // namespace cuda_double
