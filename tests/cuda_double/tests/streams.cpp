// Several streams, and the events that order them.
#include <thread>

#include "harness.h"

TEST(a_stream_sees_anothers_work_only_through_an_event) {
    const Gpu writer, reader = writer.with_new_stream();
    const CUdeviceptr cell = writer.upload({7});
    const CUevent written = writer.record();
    CHECK(reader.download(cell, 1) == Numbers{-1});
    OK(cuStreamWaitEvent(reader.stream, written, 0));
    CHECK(reader.download(cell, 1) == Numbers{7});
}

TEST(a_wait_keeps_the_record_that_came_before_it) {
    const Gpu writer, reader = writer.with_new_stream();
    const CUdeviceptr seven = writer.upload({7});
    int* host = writer.pinned(2);
    OK(writer.copy(seven, CUdeviceptr(host)));
    const CUevent event = writer.record();
    OK(cuStreamWaitEvent(reader.stream, event, 0));
    OK(writer.copy(seven, CUdeviceptr(host + 1)));
    OK(cuEventRecord(event, writer.stream));
    CHECK(host[0] == -1);
    OK(reader.synchronize());
    CHECK(host[0] == 7 && host[1] == -1);
}

TEST(an_event_that_was_never_recorded_holds_nothing_up) {
    const Gpu gpu;
    CUevent event;
    OK(cuEventCreate(&event, 0));
    OK(cuStreamWaitEvent(gpu.stream, event, 0));
    OK(cuEventSynchronize(event));
    CHECK(gpu.download(gpu.upload({7}), 1) == Numbers{7});
}

TEST(waits_go_round_several_streams) {
    const Gpu first, gpus[] = {first, first.with_new_stream(), first.with_new_stream()};
    const CUdeviceptr cells = first.upload(counting(10));
    for (int step = 0; step < 9; ++step) {
        OK(gpus[step % 3].copy(cells + 4 * step, cells + 4 * step + 4));
        OK(cuStreamWaitEvent(gpus[(step + 1) % 3].stream, gpus[step % 3].record(), 0));
    }
    CHECK(first.download(cells, 10) == Numbers(10, 0));
}

TEST(a_fault_reaches_the_stream_that_waits) {
    const Gpu writer, reader = writer.with_new_stream();
    OK(writer.copy(0, 0));
    OK(cuStreamWaitEvent(reader.stream, writer.record(), 0));
    CHECK(reader.faults(CUDA_ERROR_ILLEGAL_ADDRESS, "kernel copy: block"));
}

TEST(polling_a_stream_comes_to_an_end) {
    const Gpu gpu;
    int* host = gpu.pinned(1);
    OK(gpu.copy(gpu.upload({7}), CUdeviceptr(host)));
    CHECK(cuStreamQuery(gpu.stream) == CUDA_ERROR_NOT_READY && *host == -1);
    CHECK(cuStreamQuery(gpu.stream) == CUDA_ERROR_NOT_READY);
    CHECK(cuStreamQuery(gpu.stream) == CUDA_SUCCESS && *host == 7);
}

TEST(threads_work_and_capture_at_once) {
    const Gpu shared;
    const auto work = [&](int number) {
        const Gpu gpu = shared.with_new_stream();
        for (int round = 0; round < 50; ++round) {
            const CUdeviceptr cells = gpu.upload(Numbers(256, number + round)), to = gpu.allocate(1);
            OK(gpu.launch("sum_teams", {cells, cells, 256}));
            gpu.begin_capture();
            OK(gpu.copy(cells, to));
            std::this_thread::yield();
            OK(cuGraphLaunch(gpu.instantiate(), gpu.stream));
            CHECK(gpu.download(to, 1) == Numbers{256 * (number + round)});
        }
    };
    std::vector<std::jthread> threads;
    for (int number = 0; number < 4; ++number) threads.emplace_back(work, 100 * number);
}
