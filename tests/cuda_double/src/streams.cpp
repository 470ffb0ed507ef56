#include "streams.h"

#include <cstdio>

#include "denormals.h"
#include "settings.h"

namespace cuda_double {

// As with a driver, a host that is this far ahead has to wait.
constexpr std::size_t MOST_PENDING = 4096;

struct Event {
    Stream* stream = nullptr;
    std::uint64_t position = 0;
};

void Stream::submit(std::string name, std::function<void()> run) {
    if (settings().trace) std::fprintf(stderr, "cuda double: card %d queues %s\n", card.ordinal, name.c_str());
    if (pending.size() == MOST_PENDING) finish(finished + 1);
    pending.push_back({std::move(name), std::move(run)});
}

void Stream::launch(std::string name, std::function<void()> run) {
    if (settings().fault_launch.fires()) run = [] { throw Failure{CUDA_ERROR_LAUNCH_FAILED}; };
    if (settings().fail_launch.fires()) throw Failure{CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES};
    submit(std::move(name), std::move(run));
}

void Stream::finish(std::uint64_t count) {
    const Denormals mode(false);
    for (; finished < count && card.fault == CUDA_SUCCESS; ++finished, pending.pop_front()) {
        try {
            pending.front().run();
        } catch (const Failure& fault) {
            report(pending.front().name, fault);
            card.fault = fault.code;
        }
    }
    if (card.fault != CUDA_SUCCESS) throw Failure{card.fault};
}

Stream& current_stream(CUstream stream) {
    const Card& card = current_card();
    require(stream, "the double has no default stream", CUDA_ERROR_NOT_SUPPORTED);
    return card.own(stream);
}

static void wait_for(Stream& stream, std::uint64_t position) {
    if (settings().trace) std::fprintf(stderr, "cuda double: the host waits for card %d\n", stream.card.ordinal);
    stream.finish(position);
}

}  // namespace cuda_double

using namespace cuda_double;

CUresult cuStreamCreate(CUstream* stream, unsigned) {
    return call([&] {
        Card& card = current_card();
        *stream = card.adopt(new Stream{card});
    });
}

CUresult cuStreamSynchronize(CUstream handle) {
    return call([&] {
        Stream& stream = current_stream(handle);
        wait_for(stream, stream.submitted());
    });
}

CUresult cuEventCreate(CUevent* event, unsigned) {
    return call([&] { *event = current_card().adopt(new Event); });
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
    return call([&] {
        Stream& stream = current_stream(handle);
        stream.card.own(event) = {&stream, stream.submitted()};
    });
}

CUresult cuEventSynchronize(CUevent event) {
    return call([&] {
        if (current_card().own(event).stream) wait_for(*event->stream, event->position);
    });
}
