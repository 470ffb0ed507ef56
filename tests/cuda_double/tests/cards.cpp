// Contexts, and the failures that the environment asks for.
#include <dlfcn.h>

#include <thread>

#include "harness.h"

TEST(there_can_be_no_card) {
    set("CUDA_DOUBLE_CARDS", "0");
    CHECK(cuInit(0) == CUDA_ERROR_NO_DEVICE);
}

TEST(the_versioned_libraries_are_the_driver) {
    for (const char* name : {"libnvrtc.so.12", "libcublasLt.so.12"}) {
        void* library = dlopen(name, RTLD_NOW);
        CHECK(library && dlsym(library, "cuInit") == reinterpret_cast<void*>(cuInit));
    }
}

TEST(a_context_is_current_on_one_thread) {
    const Gpu gpu;
    std::thread([&] { CHECK(gpu.synchronize() == CUDA_ERROR_INVALID_CONTEXT && printed("no context")); }).join();
    OK(gpu.synchronize());
}

TEST(cards_share_neither_memory_nor_streams_nor_faults) {
    set("CUDA_DOUBLE_CARDS", "2");
    const Gpu first(0);
    const CUdeviceptr foreign = first.upload(counting(256));
    const Gpu second(1);
    CHECK(first.synchronize() == CUDA_ERROR_INVALID_HANDLE && printed("not of the current context"));
    OK(second.launch("copy", {foreign, second.allocate(256)}));
    CHECK(second.faults(CUDA_ERROR_ILLEGAL_ADDRESS, "another card's"));
    OK(cuCtxSetCurrent(first.context));
    OK(first.launch("sum_teams", {foreign, foreign, 256}));
    CHECK(first.download(foreign, 256) == Numbers(256, 255 * 128));
}

TEST(a_fault_comes_late_and_is_sticky) {
    set("CUDA_DOUBLE_FAULT_LAUNCH", "2");
    const Gpu gpu;
    int* host = gpu.pinned(3);
    const CUdeviceptr from = gpu.upload({7});
    for (int i = 0; i < 3; ++i) OK(gpu.launch("copy", {from, CUdeviceptr(host + i)}, 1, 1));
    CHECK(gpu.synchronize() == CUDA_ERROR_LAUNCH_FAILED);
    CHECK(Numbers(host, host + 3) == Numbers{7, -1, -1});
    CUdeviceptr address;
    CHECK(cuMemAlloc_v2(&address, 4) == CUDA_ERROR_LAUNCH_FAILED);
    CHECK(gpu.synchronize() == CUDA_ERROR_LAUNCH_FAILED);
}

TEST(a_refused_launch_is_not_sticky) {
    set("CUDA_DOUBLE_FAIL_LAUNCH", "1");
    const Gpu gpu;
    const Arrays arrays = {gpu.upload(counting(256)), gpu.allocate(256)};
    CHECK(gpu.launch("copy", arrays) == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
    OK(gpu.launch("copy", arrays));
    CHECK(gpu.download(arrays.to, 256) == counting(256));
}

static Numbers three_allocations(const char* failing) {
    set("CUDA_DOUBLE_FAIL_ALLOCATION", failing);
    const Gpu gpu;
    CUdeviceptr address;
    return {cuMemAlloc_v2(&address, 4), cuMemAlloc_v2(&address, 4), cuMemAlloc_v2(&address, 4)};
}

TEST(one_allocation_can_fail) { CHECK(three_allocations("2") == Numbers{0, CUDA_ERROR_OUT_OF_MEMORY, 0}); }

TEST(all_later_allocations_can_fail) {
    CHECK(three_allocations("2+") == Numbers{0, CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY});
}

TEST(memory_runs_out_and_comes_back) {
    set("CUDA_DOUBLE_MEMORY", "1000");
    const Gpu gpu;
    CUdeviceptr first = gpu.allocate(200), second;
    CHECK(cuMemAlloc_v2(&second, 201) == CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuMemFree_v2(first));
    OK(cuMemAlloc_v2(&second, 1000));
}
