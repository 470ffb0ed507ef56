// Memory, and when work touches it.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

TEST(the_host_cannot_read_device_memory) {
    const CUdeviceptr address = Gpu().allocate(1);
    if (fork() == 0) {
        const rlimit no_core = {};
        setrlimit(RLIMIT_CORE, &no_core);
        _exit(*reinterpret_cast<volatile char*>(address));
    }
    int status;
    CHECK(wait(&status) > 0 && WIFSIGNALED(status));
}

TEST(a_kernel_cannot_read_ordinary_host_memory) {
    const Gpu gpu;
    const Numbers numbers(256);
    OK(gpu.launch("copy", {CUdeviceptr(numbers.data()), gpu.allocate(256)}));
    CHECK(gpu.faults(CUDA_ERROR_ILLEGAL_ADDRESS, "is not a device address"));
}

TEST(a_kernel_can_write_pinned_memory) {
    const Gpu gpu;
    int* host = gpu.pinned(256);
    OK(gpu.launch("copy", {gpu.upload(counting(256)), CUdeviceptr(host)}));
    OK(gpu.synchronize());
    CHECK(Numbers(host, host + 256) == counting(256));
}

TEST(any_pointer_has_a_memory_type) {
    const auto type_of = [](auto pointer) {
        CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
        unsigned type = 99;
        void* value = &type;
        OK(cuPointerGetAttributes(1, &attribute, &value, CUdeviceptr(pointer)));
        return type;
    };
    const Gpu gpu;
    int* host = gpu.pinned(2);
    CHECK(type_of(host + 1) == CU_MEMORYTYPE_HOST && type_of(gpu.allocate(1)) == CU_MEMORYTYPE_DEVICE);
    OK(cuMemFreeHost(host));
    CHECK(type_of(host) == 0 && type_of(&gpu) == 0);
}

TEST(new_memory_is_poisoned) {
    const Gpu gpu;
    CHECK(gpu.download(gpu.allocate(3), 3) == Numbers(3, -1));
    CHECK(*gpu.pinned(1) == -1);
}

static bool copy_faults(int from_count, int to_count, long long offset, const char* words) {
    const Gpu gpu;
    OK(gpu.launch("copy", {gpu.allocate(from_count), gpu.allocate(to_count), offset}));
    return gpu.faults(CUDA_ERROR_ILLEGAL_ADDRESS, words);
}

TEST(a_read_past_the_end_faults) { CHECK(copy_faults(256, 256, 1, "4 bytes at offset 1024 of 1024 bytes")); }
TEST(a_read_before_the_start_faults) { CHECK(copy_faults(256, 256, -1, "4 bytes at offset -4 of 1024 bytes")); }
TEST(a_write_past_the_end_faults) { CHECK(copy_faults(256, 255, 0, "thread (255, 0, 0): out of bounds")); }

TEST(a_pack_that_straddles_the_end_faults) {
    const Gpu gpu;
    OK(gpu.launch("copy_pack", {gpu.allocate(7), gpu.allocate(4), 4}));
    CHECK(gpu.faults(CUDA_ERROR_ILLEGAL_ADDRESS, "16 bytes at offset 16 of 28 bytes"));
}

TEST(a_misaligned_pack_faults) {
    const Gpu gpu;
    OK(gpu.launch("copy_pack", {gpu.allocate(8), gpu.allocate(4), 2}));
    CHECK(gpu.faults(CUDA_ERROR_MISALIGNED_ADDRESS, "not aligned to 16 bytes"));
}

TEST(memory_freed_under_queued_work_faults) {
    const Gpu gpu;
    const CUdeviceptr from = gpu.allocate(256);
    OK(gpu.launch("copy", {from, gpu.allocate(256)}));
    OK(cuMemFree_v2(from));
    CHECK(gpu.allocate(256) != from);
    CHECK(gpu.faults(CUDA_ERROR_ILLEGAL_ADDRESS, "use after free"));
}

TEST(bad_copies_and_frees_are_refused) {
    const Gpu gpu;
    const CUdeviceptr address = gpu.allocate(4);
    Numbers host(8);
    const auto is_refused = [](CUresult code, const char* why) {
        return code == CUDA_ERROR_INVALID_VALUE && printed(why);
    };
    CHECK(is_refused(cuMemcpyHtoDAsync_v2(address, host.data(), 17, gpu.stream), "out of bounds"));
    CHECK(is_refused(cuMemcpyDtoHAsync_v2(gpu.pinned(1), address, 16, gpu.stream), "out of bounds"));
    CHECK(is_refused(cuMemcpyDtoDAsync_v2(address, address + 4, 8, gpu.stream), "overlap"));
    CHECK(is_refused(cuMemFree_v2(address + 4), "not the start"));
    OK(cuMemFree_v2(address));
    CHECK(is_refused(cuMemFree_v2(address), "use after free"));
}

TEST(work_runs_only_as_far_as_the_host_waits) {
    const Gpu gpu;
    const CUdeviceptr from = gpu.upload({7});
    int* host = gpu.pinned(2);
    CUevent event;
    OK(cuEventCreate(&event, 0));
    OK(cuMemcpyDtoHAsync_v2(host, from, 4, gpu.stream));
    OK(cuEventRecord(event, gpu.stream));
    OK(cuMemcpyDtoHAsync_v2(host + 1, from, 4, gpu.stream));
    CHECK(host[0] == -1);
    OK(cuEventSynchronize(event));
    CHECK(host[0] == 7 && host[1] == -1);
    OK(gpu.synchronize());
    CHECK(host[1] == 7);
}

TEST(an_upload_from_ordinary_memory_is_staged) {
    const Gpu gpu;
    Numbers host = {7};
    const CUdeviceptr address = gpu.upload(host);
    host[0] = 8;
    CHECK(gpu.download(address, 1) == Numbers{7});
}

TEST(pinned_memory_changed_before_its_upload_faults) {
    const Gpu gpu;
    int* host = gpu.pinned(1);
    OK(cuMemcpyHtoDAsync_v2(gpu.allocate(1), host, 4, gpu.stream));
    *host = 8;
    CHECK(gpu.faults(CUDA_ERROR_ILLEGAL_ADDRESS, "changed page-locked memory"));
}

TEST(pinned_memory_freed_before_its_upload_faults) {
    const Gpu gpu;
    int* host = gpu.pinned(1);
    OK(cuMemcpyHtoDAsync_v2(gpu.allocate(1), host, 4, gpu.stream));
    OK(cuMemFreeHost(host));
    CHECK(gpu.faults(CUDA_ERROR_ILLEGAL_ADDRESS, "use after free of page-locked memory"));
}

TEST(the_card_may_change_pinned_memory_before_its_upload) {
    const Gpu gpu;
    int* host = gpu.pinned(1);
    const CUdeviceptr to = gpu.allocate(1);
    OK(cuMemcpyDtoHAsync_v2(host, gpu.upload({7}), 4, gpu.stream));
    OK(cuMemcpyHtoDAsync_v2(to, host, 4, gpu.stream));
    CHECK(gpu.download(to, 1) == Numbers{7});
}
