// What may not be done during a capture.
#include <thread>

#include "harness.h"

constexpr CUresult UNSUPPORTED = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;

// Whether a call in a new capture fails with this code and these words, and leaves the capture invalid.
template <class Call> static bool invalidates(const Gpu& gpu, int code, const char* words, Call call) {
    gpu.begin_capture();
    const bool is_refused = call() == code && printed(words);
    const auto is_invalid = [](CUresult result) {
        return result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED && printed("invalidated");
    };
    CUgraph graph;
    return is_refused && is_invalid(gpu.copy(0, 0)) && is_invalid(cuStreamEndCapture(gpu.stream, &graph)) && !graph;
}

template <class Call> static CUresult on_another_thread(const Gpu& gpu, Call call) {
    CUresult result;
    std::thread([&] {
        OK(cuCtxSetCurrent(gpu.context));
        result = call();
    }).join();
    return result;
}

TEST(no_thread_may_wait_for_or_query_a_capturing_stream) {
    const Gpu gpu;
    const auto wait = [&] { return gpu.synchronize(); };
    CHECK(invalidates(gpu, UNSUPPORTED, "cannot be waited for", wait));
    CHECK(invalidates(gpu, UNSUPPORTED, "cannot be waited for", [&] { return on_another_thread(gpu, wait); }));
    CHECK(invalidates(gpu, UNSUPPORTED, "cannot be queried", [&] { return cuStreamQuery(gpu.stream); }));
    CHECK(gpu.download(gpu.upload({7}), 1) == Numbers{7});
}

TEST(a_capturing_thread_may_not_allocate_free_load_or_wait) {
    const Gpu gpu, other = gpu.with_new_stream();
    const auto is_unsafe = [&](auto call) { return invalidates(gpu, UNSUPPORTED, "thread that is capturing", call); };
    CUdeviceptr address = gpu.allocate(1);
    void* host = gpu.pinned(1);
    CHECK(is_unsafe([&] { return cuMemAlloc_v2(&address, 4); }));
    CHECK(is_unsafe([&] { return cuMemFree_v2(address); }));
    CHECK(is_unsafe([&] { return cuMemHostAlloc(&host, 4, 0); }));
    CHECK(is_unsafe([&] { return cuMemFreeHost(host); }));

    CUmodule module;
    CUfunction function;
    CHECK(is_unsafe([&] { return cuModuleLoadData(&module, compile("").c_str()); }));
    CHECK(is_unsafe([&] { return cuModuleGetFunction(&function, gpu.module, "halve"); }));

    CHECK(is_unsafe([&] { return other.synchronize(); }));
    CHECK(is_unsafe([&] { return cuStreamQuery(other.stream); }));
    CHECK(is_unsafe([&] { return cuEventSynchronize(other.record()); }));

    CUgraph graph;
    CUgraphExec executable;
    gpu.begin_capture();
    OK(cuStreamEndCapture(gpu.stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    CHECK(is_unsafe([&] { return cuGraphInstantiateWithFlags(&executable, graph, 0); }));
    CHECK(is_unsafe([&] { return cuGraphExecDestroy(executable); }));

    cublasLtHandle_t handle;
    CHECK(invalidates(gpu, CUBLAS_STATUS_EXECUTION_FAILED, "is capturing", [&] { return cublasLtCreate(&handle); }));
}

TEST(other_threads_and_streams_go_on_during_a_capture) {
    const Gpu gpu, other = gpu.with_new_stream();
    const CUdeviceptr from = other.upload({7}), to = gpu.allocate(2);
    gpu.begin_capture();
    OK(gpu.copy(from, to));
    OK(other.copy(from, to + 4));
    OK(on_another_thread(gpu, [&] {
        CHECK(other.download(to, 2) == Numbers{-1, 7});
        return cuMemFree_v2(other.allocate(1));
    }));
    OK(cuGraphLaunch(gpu.instantiate(), gpu.stream));
    CHECK(gpu.download(to, 2) == Numbers{7, 7});
}

TEST(pageable_copies_and_graphs_cannot_be_captured) {
    const Gpu gpu;
    const CUdeviceptr cell = gpu.allocate(1);
    int host = 0;
    CHECK(invalidates(gpu, UNSUPPORTED, "pageable", [&] { return cuMemcpyHtoDAsync_v2(cell, &host, 4, gpu.stream); }));
    CHECK(invalidates(gpu, UNSUPPORTED, "pageable", [&] { return cuMemcpyDtoHAsync_v2(&host, cell, 4, gpu.stream); }));
    gpu.begin_capture();
    const CUgraphExec graph = gpu.instantiate();
    CHECK(invalidates(gpu, UNSUPPORTED, "launch of a graph", [&] { return cuGraphLaunch(graph, gpu.stream); }));
}

TEST(a_capture_has_no_events) {
    const Gpu gpu;
    const CUevent event = gpu.with_new_stream().record();
    const auto wait = [&] { return cuStreamWaitEvent(gpu.stream, event, 0); };
    CHECK(invalidates(gpu, CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "outside the capture", wait));
    CHECK(invalidates(gpu, CUDA_ERROR_NOT_SUPPORTED, "no events", [&] { return cuEventRecord(event, gpu.stream); }));
}

TEST(a_capture_begins_once_and_ends_on_its_thread) {
    const Gpu gpu;
    CUgraph graph;
    const auto begin = [&] { return cuStreamBeginCapture_v2(gpu.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL); };
    const auto end = [&] { return cuStreamEndCapture(gpu.stream, &graph); };
    const auto end_elsewhere = [&] { return on_another_thread(gpu, end); };
    CHECK(invalidates(gpu, CUDA_ERROR_ILLEGAL_STATE, "capturing already", begin));
    CHECK(invalidates(gpu, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread", end_elsewhere));
    CHECK(end() == CUDA_ERROR_ILLEGAL_STATE && printed("not capturing"));
    const CUresult global = cuStreamBeginCapture_v2(gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    CHECK(global == CUDA_ERROR_NOT_SUPPORTED && printed("thread-local"));
}

TEST(a_capture_on_a_faulted_gpu_leaves_the_thread_free) {
    set("CUDA_DOUBLE_CARDS", "2");
    const Gpu gpu, other = gpu.with_new_stream();
    OK(other.copy(0, 0));
    gpu.begin_capture();
    CHECK(on_another_thread(gpu, [&] { return other.synchronize(); }) != CUDA_SUCCESS && printed("kernel copy"));
    CUgraph graph;
    CHECK(cuStreamEndCapture(gpu.stream, &graph) == CUDA_ERROR_ILLEGAL_ADDRESS);
    const Gpu second(1);
    CHECK(second.download(second.upload({7}), 1) == Numbers{7});
}
