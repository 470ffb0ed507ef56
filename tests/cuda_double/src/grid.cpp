// Blocks run one at a time. A fiber runs a block's threads one after another, each to its end, so a block that never
// synchronises is a plain loop. A thread that has to wait keeps the fiber, and a new one carries on with the loop.
//
// The order is as unkind as a GPU's may be. Blocks run last to first, the direction of the threads alternates, and a
// warp gets as far ahead of the others as its barriers allow.
#include "grid.h"

#include <array>
#include <cstring>
#include <optional>

#include "denormals.h"
#include "fiber.h"
#include "memory.h"

namespace cuda_double {
namespace {

constexpr unsigned WARP = 32;

struct Thread {
    Index index;
    Context context;
    Site site;
    // Of the shuffle that it waits in, or 0.
    unsigned mask;
    unsigned source;
    Address given, received;
    // The lanes of its last shuffle that gave anything but 0.
    unsigned votes;
};

struct Launch {
    const Card* card;
    Kernel kernel;
    const void* parameters;
    unsigned thread_count;
    std::optional<Failure> fault;
};

struct Block {
    bool is_reversed, has_waited;
    unsigned started, exited;
    // Not a fiber's own: it is right only until the next switch.
    unsigned running;
    std::vector<unsigned> ready, at_barrier;
    std::array<unsigned, MOST_THREADS / WARP> lanes_in_shuffle;
};

// Never destroyed, like the rest of the double's state.
Launch& launch = *new Launch{};
Block& block = *new Block{};
std::vector<Stack>& stacks = *new std::vector<Stack>;
std::vector<unsigned>& idle_stacks = *new std::vector<unsigned>;
std::array<Thread, MOST_THREADS> threads;
Context scheduler;
unsigned newest_stack;

std::string describe(Index index) { return format("(%u, %u, %u)", index.x, index.y, index.z); }
std::string describe(Site site) { return format("%s:%u", site.file, site.line); }

void leave_for_good() {
    Context abandoned;
    cuda_double_switch(&abandoned, scheduler);
}

// Runs a check for the running thread. Exceptions cannot cross a switch, so a failure is left for the scheduler.
template <class Check> auto or_fault(Check check) {
    try {
        return check();
    } catch (const Failure& failure) {
        launch.fault = {failure.code, "thread " + describe(runtime.thread) + ": " + failure.reason};
    }
    leave_for_good();
    __builtin_unreachable();
}

void enter(unsigned thread) {
    block.running = thread;
    runtime.thread = threads[thread].index;
}

void run_threads() {
    const unsigned stack = newest_stack;
    // A thread that is ready goes before one that has not started.
    while (block.started < launch.thread_count && block.ready.empty()) {
        const unsigned turn = block.started++;
        enter(block.is_reversed ? launch.thread_count - 1 - turn : turn);
        launch.kernel.run_thread(launch.parameters);
        ++block.exited;
    }
    idle_stacks.push_back(stack);
    leave_for_good();
}

Context new_fiber() {
    if (idle_stacks.empty()) {
        stacks.emplace_back();
        idle_stacks.push_back(stacks.size() - 1);
    }
    newest_stack = idle_stacks.back();
    idle_stacks.pop_back();
    return stacks[newest_stack].start(run_threads);
}

Context next_ready() {
    enter(block.ready.back());
    block.ready.pop_back();
    return threads[block.running].context;
}

// Suspends the running thread. Going straight to the next one halves the switches.
void wait() {
    block.has_waited = true;
    Context* own = &threads[block.running].context;
    cuda_double_switch(own, block.ready.empty() ? scheduler : next_ready());
}

void barrier(Site site) {
    threads[block.running].site = site;
    block.at_barrier.push_back(block.running);
    wait();
}

// Completes a shuffle that all its lanes have reached, and readies all but the running one.
void exchange(unsigned first_thread, unsigned mask) {
    unsigned votes = 0;
    for (unsigned lane = 0; lane < WARP; ++lane) votes |= unsigned(threads[first_thread + lane].given != 0) << lane;
    for (unsigned lanes = mask; lanes != 0; lanes &= lanes - 1) {
        const unsigned member = first_thread + __builtin_ctz(lanes);
        Thread& thread = threads[member];
        require(thread.mask == mask, "the lanes of a shuffle give different masks", CUDA_ERROR_ILLEGAL_INSTRUCTION);
        thread.mask = 0;
        thread.votes = votes & mask;
        thread.received = threads[first_thread + thread.source].given;
        if (member != block.running) block.ready.push_back(member);
    }
}

Address shuffle(unsigned mask, Address value, unsigned source, Site site) {
    const unsigned warp = block.running / WARP, lane = block.running % WARP;
    Thread& thread = threads[block.running];
    thread.site = site, thread.mask = mask, thread.source = source, thread.given = value;
    const bool is_complete = or_fault([&] {
        if (!(mask >> lane & mask >> source & 1)) {
            const auto what = format("lane %u reads lane %u with the mask %#x at ", lane, source, mask);
            throw Failure{CUDA_ERROR_ILLEGAL_INSTRUCTION, what + describe(site)};
        }
        unsigned& arrived = block.lanes_in_shuffle[warp] |= 1u << lane;
        if ((arrived & mask) != mask) return false;
        arrived &= ~mask;
        exchange(warp * WARP, mask);
        return true;
    });
    if (!is_complete) wait();
    return thread.received;
}

unsigned ballot(unsigned mask, bool vote, Site site) {
    shuffle(mask, vote, block.running % WARP, site);
    return threads[block.running].votes;
}

void* resolve(Address address, Address size, Address alignment) {
    return or_fault([&] { return reachable_bytes(*launch.card, address, size, alignment); });
}

void bad_index(Site site, long long index) {
    or_fault([&] {
        const auto what = format("index %lld is outside its array at ", index);
        throw Failure{CUDA_ERROR_ILLEGAL_ADDRESS, what + describe(site)};
    });
}

// Called when no thread can run. That is legal only if all are at one barrier.
void pass_barrier() {
    for (unsigned warp = 0; warp < block.lanes_in_shuffle.size(); ++warp) {
        if (const unsigned arrived = block.lanes_in_shuffle[warp]) {
            const Thread& thread = threads[warp * WARP + __builtin_ctz(arrived)];
            const unsigned absent = thread.mask & ~arrived;
            const auto what = format("divergent shuffle: lanes %#x of warp %u never reach ", absent, warp);
            throw Failure{CUDA_ERROR_ILLEGAL_INSTRUCTION, what + describe(thread.site)};
        }
    }
    const Site site = threads[block.at_barrier.front()].site;
    const unsigned arrived = std::count_if(block.at_barrier.begin(), block.at_barrier.end(), [&](unsigned thread) {
        const Site own = threads[thread].site;
        return own.line == site.line && (own.file == site.file || !std::strcmp(own.file, site.file));
    });
    if (arrived < launch.thread_count) {
        const auto what = format("divergent barrier: only %u of %u threads reach ", arrived, launch.thread_count);
        throw Failure{CUDA_ERROR_ILLEGAL_INSTRUCTION, what + describe(site)};
    }
    // They leave in the reverse of the order that they came in.
    std::swap(block.ready, block.at_barrier);
}

void run_block() {
    block.has_waited = false;
    block.started = block.exited = 0;
    while (block.exited < launch.thread_count) {
        if (block.ready.empty() && block.started == launch.thread_count) pass_barrier();
        cuda_double_switch(&scheduler, block.ready.empty() ? new_fiber() : next_ready());
        if (launch.fault) throw *launch.fault;
    }
}

Index unravel(Address position, Index size) {
    return {unsigned(position % size.x), unsigned(position / size.x % size.y), unsigned(position / size.x / size.y)};
}

// Forgets the threads that a fault left waiting.
void abandon_block() {
    block = {};
    idle_stacks.clear();
    for (unsigned stack = 0; stack < stacks.size(); ++stack) idle_stacks.push_back(stack);
}

}  // namespace

Runtime runtime = {{}, {}, {}, {}, nullptr, 0, resolve, barrier, shuffle, ballot, bad_index};

void run_grid(const Card& card, const Function& function, Index grid, Index size, const void* parameters) {
    const Denormals mode(function.flushes_denormals);
    launch = {&card, function.kernel, parameters, size.x * size.y * size.z, std::nullopt};
    runtime.grid_size = grid, runtime.block_size = size;
    runtime.regions = card.regions.data(), runtime.region_count = card.regions.size();
    for (unsigned thread = 0; thread < launch.thread_count; ++thread) threads[thread].index = unravel(thread, size);

    const Address block_count = Address(grid.x) * grid.y * grid.z;
    for (Address position = block_count; position-- > 0;) {
        runtime.block = unravel(position, grid);
        block.is_reversed = !block.is_reversed;
        // A block that never waits has no use for shared memory.
        if (position == block_count - 1 || block.has_waited) std::ranges::fill(function.shared_memory, char(POISON));
        try {
            run_block();
        } catch (const Failure& fault) {
            abandon_block();
            throw Failure{fault.code, "block " + describe(runtime.block) + ": " + fault.reason};
        }
    }
}

}  // namespace cuda_double
