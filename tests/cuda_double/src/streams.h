// Queues of work. Nothing runs until the host waits for it, which is as late as a GPU may leave it.
#pragma once
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

#include "cards.h"

namespace cuda_double {

struct Work {
    std::string name;
    // A failure that it throws is a fault of the GPU.
    std::function<void()> run;
    // Kernels and products are launches, which the settings can make fail.
    bool is_launch = false;
};

// A point in the work of a stream. One without a stream has always been passed.
struct Mark {
    Stream* stream = nullptr;
    std::uint64_t position = 0;
};

struct Capture;

struct Stream {
    Card& card;
    std::deque<Work> pending = {};
    std::uint64_t finished = 0;
    // While there is a capture, it takes the work that the stream is given.
    std::shared_ptr<Capture> capture = {};

    Mark end() { return {this, finished + pending.size()}; }
    // Queues or captures a copy.
    void submit(std::string name, std::function<void()> run);
    // Queues or captures a kernel or a product.
    void launch(std::string name, std::function<void()> run);
    // Queues all of a graph's work after a mark, or none of it if the settings refuse one of its launches.
    void launch_graph(std::vector<Work> graph, Mark after);
    // Makes later work wait until the mark is passed.
    void follow(Mark mark);
    // Runs work until this many pieces have finished, and throws the GPU's fault if it has one.
    void finish(std::uint64_t count);
    // If the stream is capturing, invalidates the capture and fails.
    void forbid_in_capture(const char* reason, CUresult code = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) const;
};

// Checks that the stream belongs to the current context.
Stream& current_stream(CUstream stream);

}  // namespace cuda_double
