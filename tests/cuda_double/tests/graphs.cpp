// Graphs, and what their launches do.
#include "harness.h"

// A graph of two kernels, which copy a 7 to the two cells of `host`.
struct TwoCopies : Gpu {
    const CUdeviceptr from = upload({7});
    int* const host = pinned(2);
    CUgraphExec graph;

    TwoCopies() {
        begin_capture();
        for (int cell = 0; cell < 2; ++cell) OK(copy(from, CUdeviceptr(host + cell)));
        graph = instantiate();
    }

    CUresult launch_graph() const { return cuGraphLaunch(graph, stream); }
    bool has(int first, int second) const { return host[0] == first && host[1] == second; }
};

TEST(captured_work_runs_only_when_it_is_launched_and_waited_for) {
    const TwoCopies gpu;
    OK(gpu.synchronize());
    OK(gpu.launch_graph());
    CHECK(gpu.has(-1, -1));
    OK(gpu.synchronize());
    CHECK(gpu.has(7, 7));
}

TEST(a_graph_reads_pinned_memory_anew_at_each_launch) {
    const Gpu gpu;
    int* host = gpu.pinned(2);
    const CUdeviceptr cells = gpu.allocate(2);
    gpu.begin_capture();
    OK(cuMemcpyHtoDAsync_v2(cells, host, 4, gpu.stream));
    OK(cuMemcpyDtoDAsync_v2(cells + 4, cells, 4, gpu.stream));
    OK(cuMemcpyDtoHAsync_v2(host + 1, cells + 4, 4, gpu.stream));
    const CUgraphExec graph = gpu.instantiate();
    for (const int number : {7, 8}) {
        host[0] = number;
        OK(cuGraphLaunch(graph, gpu.stream));
        OK(gpu.synchronize());
        CHECK(host[1] == number);
    }
}

TEST(a_launch_outlives_its_graph) {
    const TwoCopies gpu;
    OK(gpu.launch_graph());
    OK(cuGraphExecDestroy(gpu.graph));
    OK(gpu.synchronize());
    CHECK(gpu.has(7, 7));
    CHECK(gpu.launch_graph() == CUDA_ERROR_INVALID_HANDLE && printed("destroyed"));
    CHECK(cuGraphExecDestroy(gpu.graph) == CUDA_ERROR_INVALID_HANDLE && printed("destroyed"));
}

TEST(a_destroyed_graph_cannot_be_instantiated) {
    const Gpu gpu;
    CUgraph graph;
    CUgraphExec executable;
    gpu.begin_capture();
    OK(cuStreamEndCapture(gpu.stream, &graph));
    OK(cuGraphDestroy(graph));
    CHECK(cuGraphInstantiateWithFlags(&executable, graph, 0) == CUDA_ERROR_INVALID_HANDLE && printed("destroyed"));
}

// Only the first stream has the upload of the 7.
TEST(a_launch_follows_the_last_one_on_another_stream) {
    const TwoCopies gpu;
    const Gpu other = gpu.with_new_stream();
    OK(gpu.launch_graph());
    OK(cuGraphLaunch(gpu.graph, other.stream));
    OK(other.synchronize());
    CHECK(gpu.has(7, 7));
}

TEST(a_graph_whose_memory_is_freed_faults) {
    const TwoCopies gpu;
    OK(gpu.synchronize());
    OK(cuMemFree_v2(gpu.from));
    OK(gpu.launch_graph());
    CHECK(gpu.faults(CUDA_ERROR_ILLEGAL_ADDRESS, "use after free"));
}

TEST(a_refused_kernel_refuses_its_whole_graph_once) {
    set("CUDA_DOUBLE_FAIL_LAUNCH", "2");
    const TwoCopies gpu;
    CHECK(gpu.launch_graph() == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
    OK(gpu.synchronize());
    CHECK(gpu.has(-1, -1));
    OK(gpu.launch_graph());
    OK(gpu.synchronize());
    CHECK(gpu.has(7, 7));
}

TEST(a_kernel_can_fault_in_a_later_launch_of_its_graph) {
    set("CUDA_DOUBLE_FAULT_LAUNCH", "4");
    const TwoCopies gpu;
    OK(gpu.launch_graph());
    OK(gpu.synchronize());
    gpu.host[0] = gpu.host[1] = 0;
    OK(gpu.launch_graph());
    CHECK(gpu.synchronize() == CUDA_ERROR_LAUNCH_FAILED && gpu.has(7, 0));
}

TEST(the_trace_shows_a_graph_when_it_is_launched) {
    set("CUDA_DOUBLE_TRACE", "1");
    const TwoCopies gpu;
    CHECK(unread() == "cuda double: card 0 queues an upload of 4 bytes\n");
    OK(cuStreamWaitEvent(gpu.stream, gpu.with_new_stream().record(), 0));
    OK(gpu.launch_graph());
    OK(gpu.synchronize());
    CHECK(unread() ==
          "cuda double: card 0 queues a graph of 2\n"
          "cuda double: card 0 queues kernel copy\n"
          "cuda double: card 0 queues kernel copy\n"
          "cuda double: the host waits for card 0\n");
}
