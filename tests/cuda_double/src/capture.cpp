#include "capture.h"

namespace cuda_double {

// The captures that this thread has begun and not ended.
static thread_local std::vector<Capture*> own_captures;

static void require_valid(const Capture& capture) {
    require(capture.is_valid, "an earlier error has invalidated the capture", CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

void Capture::add(Work work) {
    require_valid(*this);
    graph.work.push_back(std::move(work));
}

void Capture::invalidate(const char* reason, CUresult code) {
    is_valid = false;
    throw Failure{code, reason};
}

void forbid_while_capturing() {
    // A capture on a GPU that has faulted can never be ended, and must not stop the thread from using another GPU.
    std::erase_if(own_captures, [](const Capture* capture) { return capture->card.fault != CUDA_SUCCESS; });
    for (Capture* capture : own_captures) capture->is_valid = false;
    const char* reason = "the call is not allowed on a thread that is capturing";
    require(own_captures.empty(), reason, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

}  // namespace cuda_double

using namespace cuda_double;

CUresult cuStreamBeginCapture_v2(CUstream handle, CUstreamCaptureMode mode) {
    return call([&] {
        Stream& stream = current_stream(handle);
        const bool is_known = mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        require(is_known, "the double captures only in the thread-local mode", CUDA_ERROR_NOT_SUPPORTED);
        stream.forbid_in_capture("the stream is capturing already", CUDA_ERROR_ILLEGAL_STATE);
        stream.capture = std::make_shared<Capture>(stream.card);
        own_captures.push_back(stream.capture.get());
    });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
    return call([&] {
        *graph = nullptr;
        Stream& stream = current_stream(handle);
        require(stream.capture != nullptr, "the stream is not capturing", CUDA_ERROR_ILLEGAL_STATE);
        if (std::erase(own_captures, stream.capture.get()) == 0) {
            stream.capture->invalidate("another thread began the capture", CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
        }
        const auto capture = std::move(stream.capture);
        require_valid(*capture);
        *graph = stream.card.adopt(new Graph(std::move(capture->graph)));
    });
}
