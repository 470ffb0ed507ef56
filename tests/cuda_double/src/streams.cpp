#include "streams.h"

#include <cstdio>

#include "capture.h"
#include "denormals.h"
#include "settings.h"

namespace cuda_double {

// As with a driver, a host that is this far ahead has to wait.
constexpr std::size_t MOST_PENDING = 4096;

struct Event {
    Mark mark;
};

static void trace(const Card& card, const std::string& queued) {
    if (settings().trace) std::fprintf(stderr, "cuda double: card %d queues %s\n", card.ordinal, queued.c_str());
}

static void inject_failures(Work& work) {
    if (!work.is_launch) return;
    if (settings().fault_launch.fires()) work.run = [] { throw Failure{CUDA_ERROR_LAUNCH_FAILED}; };
    if (settings().fail_launch.fires()) throw Failure{CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES};
}

static void append(Stream& stream, Work work) {
    if (stream.pending.size() == MOST_PENDING) stream.finish(stream.finished + 1);
    stream.pending.push_back(std::move(work));
}

static void accept(Stream& stream, Work work) {
    if (stream.capture) return stream.capture->add(std::move(work));
    inject_failures(work);
    trace(stream.card, work.name);
    append(stream, std::move(work));
}

void Stream::submit(std::string name, std::function<void()> run) { accept(*this, {std::move(name), std::move(run)}); }

void Stream::launch(std::string name, std::function<void()> run) {
    accept(*this, {std::move(name), std::move(run), true});
}

void Stream::launch_graph(std::vector<Work> graph, Mark after) {
    std::ranges::for_each(graph, inject_failures);
    trace(card, format("a graph of %zu", graph.size()));
    follow(after);
    for (Work& work : graph) {
        trace(card, work.name);
        append(*this, std::move(work));
    }
}

// A mark is older than the wait for it, so no chain of waits comes back to work that is running.
void Stream::follow(Mark mark) {
    if (!mark.stream || mark.stream == this) return;
    append(*this, {"a wait for another stream", [mark] { mark.stream->finish(mark.position); }});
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

void Stream::forbid_in_capture(const char* reason, CUresult code) const {
    if (capture) capture->invalidate(reason, code);
}

Stream& current_stream(CUstream stream) {
    const Card& card = current_card();
    require(stream, "the double has no default stream", CUDA_ERROR_NOT_SUPPORTED);
    return card.own(stream);
}

static void wait_for(Mark mark) {
    if (!mark.stream) return;
    if (settings().trace) std::fprintf(stderr, "cuda double: the host waits for card %d\n", mark.stream->card.ordinal);
    mark.stream->finish(mark.position);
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
        stream.forbid_in_capture("a capturing stream cannot be waited for");
        forbid_while_capturing();
        wait_for(stream.end());
    });
}

// Each query that finds work runs one piece of it, so that a host that polls comes to an end.
CUresult cuStreamQuery(CUstream handle) {
    return call([&] {
        Stream& stream = current_stream(handle);
        stream.forbid_in_capture("a capturing stream cannot be queried");
        forbid_while_capturing();
        if (stream.pending.empty()) return;
        stream.finish(stream.finished + 1);
        throw Failure{CUDA_ERROR_NOT_READY};
    });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
    return call([&] {
        Stream& stream = current_stream(handle);
        const Mark mark = stream.card.own(event).mark;
        require(flags == 0, "the double knows no flags for a wait", CUDA_ERROR_NOT_SUPPORTED);
        if (!mark.stream) return;
        stream.forbid_in_capture("the event was recorded outside the capture", CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
        stream.follow(mark);
    });
}

CUresult cuEventCreate(CUevent* event, unsigned) {
    return call([&] { *event = current_card().adopt(new Event); });
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
    return call([&] {
        Stream& stream = current_stream(handle);
        stream.forbid_in_capture("the double captures no events", CUDA_ERROR_NOT_SUPPORTED);
        stream.card.own(event).mark = stream.end();
    });
}

CUresult cuEventSynchronize(CUevent event) {
    return call([&] {
        const Mark mark = current_card().own(event).mark;
        forbid_while_capturing();
        wait_for(mark);
    });
}
