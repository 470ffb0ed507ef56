#include "fiber.h"

#include <sys/mman.h>

#include "calls.h"

#ifndef __x86_64__
#error "the double switches stacks in x86-64 assembly"
#endif

asm(R"(
    .pushsection .text
    .globl cuda_double_switch
    .hidden cuda_double_switch
    .type cuda_double_switch, @function
cuda_double_switch:
    .irp register, rbp, rbx, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbx, rbp
    pop %\register
    .endr
    ret
    .popsection
)");

namespace cuda_double {

constexpr std::size_t STACK_BYTES = 128 << 10, GUARD_BYTES = 4 << 10, SAVED_REGISTERS = 6;

Stack::Stack() {
    void* bytes = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    const bool is_mapped = bytes != MAP_FAILED && mprotect(bytes, GUARD_BYTES, PROT_NONE) == 0;
    require(is_mapped, "the host has no memory for a stack", CUDA_ERROR_OUT_OF_MEMORY);
    // Staggered, or the tops of a block's stacks would all compete for the same few cache sets.
    static unsigned count = 0;
    top = static_cast<char*>(bytes) + STACK_BYTES - count++ % 64 * 576;
}

Context Stack::start(void (*entry)()) {
    void** words = reinterpret_cast<void**>(top);
    // A null return address for `entry`, which ends backtraces and aligns the stack as a call would.
    words[-1] = nullptr;
    words[-2] = reinterpret_cast<void*>(entry);
    return words - 2 - SAVED_REGISTERS;
}

}  // namespace cuda_double
