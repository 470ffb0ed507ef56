// Queues of work. Nothing runs until the host waits for it, which is as late as a card may leave it.
#pragma once
#include <cstdint>
#include <deque>
#include <functional>

#include "cards.h"

namespace cuda_double {

struct Stream {
    struct Work {
        std::string name;
        // A failure that it throws is a fault of the card.
        std::function<void()> run;
    };

    Card& card;
    std::deque<Work> pending = {};
    std::uint64_t finished = 0;

    std::uint64_t submitted() const { return finished + pending.size(); }
    void submit(std::string name, std::function<void()> run);
    // Submits a kernel or a product, unless the settings make it fail.
    void launch(std::string name, std::function<void()> run);
    // Runs work until this many pieces have finished, and throws the card's fault if it has one.
    void finish(std::uint64_t count);
};

// Checks that the stream belongs to the current context.
Stream& current_stream(CUstream stream);

}  // namespace cuda_double
