// Launches, and what their threads do.
#include <xmmintrin.h>

#include "harness.h"

TEST(every_thread_of_a_grid_runs_once) {
    const Gpu gpu;
    Arrays arrays = {.to = gpu.upload(Numbers(24 * 30))};
    void* parameter = &arrays;
    OK(cuLaunchKernel(gpu.function("coordinates"), 2, 3, 4, 5, 3, 2, 0, gpu.stream, &parameter, nullptr));
    const Numbers got = gpu.download(arrays.to, 24 * 30);
    for (int i = 0; i < 24 * 30; ++i) CHECK(got[i] == i / 30 * 1000 + i % 30);
}

TEST(shuffles_and_barriers_sum_teams) {
    const Gpu gpu;
    const CUdeviceptr from = gpu.upload(counting(768)), to = gpu.allocate(768);
    for (int width = 1; width <= 256; width *= 2) {
        OK(gpu.launch("sum_teams", {from, to, width}, 3));
        const Numbers sums = gpu.download(to, 768);
        for (int i = 0; i < 768; ++i) CHECK(sums[i] == i / width * width * width + width * (width - 1) / 2);
    }
}

TEST(shuffles_keep_to_their_widths_and_masks) {
    const Gpu gpu;
    const CUdeviceptr to = gpu.allocate(128);
    OK(gpu.launch("shuffles", {.to = to}));
    const Numbers got = gpu.download(to, 128);
    for (int lane = 0; lane < 32; ++lane) {
        CHECK(got[lane] == (lane % 16 < 3 ? lane : lane - 3));
        CHECK(got[32 + lane] == (lane % 16 > 12 ? lane : lane + 3));
        CHECK(got[64 + lane] == lane / 8 * 8 + 2);
        CHECK(got[96 + lane] == (lane ^ 2));
    }
}

TEST(shared_memory_is_right_only_with_its_barrier) {
    const Gpu gpu;
    const CUdeviceptr from = gpu.upload(counting(512)), to = gpu.allocate(512);
    Numbers reversed = counting(512);
    for (int& number : reversed) number ^= 255;
    OK(gpu.launch("reverse_blocks", {from, to, 0}, 2));
    CHECK(gpu.download(to, 512) == reversed);
    OK(gpu.launch("reverse_blocks", {from, to, 1}, 2));
    CHECK(gpu.download(to, 512) != reversed);
}

TEST(shared_memory_does_not_outlive_its_block) {
    const Gpu gpu;
    const CUdeviceptr to = gpu.allocate(768);
    OK(gpu.launch("read_unwritten_shared", {.to = to}, 3));
    const Numbers got = gpu.download(to, 768);
    CHECK(got[0] == -1 && got[256] == 7 && got[512] == -1);
}

TEST(denormals_survive_a_caller_that_flushes_them) {
    const Gpu gpu;
    const unsigned flushing = _MM_MASK_MASK | 0x8040;
    _mm_setcsr(flushing);
    const CUdeviceptr cell = gpu.upload({64});
    OK(gpu.launch("halve", {cell, cell}, 1, 1));
    CHECK(gpu.download(cell, 1) == Numbers{32});
    CHECK(_mm_getcsr() == flushing);
}

TEST(denormals_are_flushed_on_request) {
    const Gpu gpu(0, "--ftz=true");
    const CUdeviceptr cell = gpu.upload({64});
    OK(gpu.launch("halve", {cell, cell}, 1, 1));
    CHECK(gpu.download(cell, 1) == Numbers{0});
}

TEST(an_overrun_of_shared_memory_faults) {
    const Gpu gpu;
    OK(gpu.launch("overrun_shared", {.to = gpu.allocate(256), .offset = 1}));
    CHECK(gpu.faults(CUDA_ERROR_ILLEGAL_ADDRESS, "thread (255, 0, 0): index 256 is outside its array at kernels.cu:"));
}

static bool diverges(const char* kernel, const char* words) {
    const Gpu gpu;
    OK(gpu.launch(kernel, {}));
    return gpu.faults(CUDA_ERROR_ILLEGAL_INSTRUCTION, words);
}

TEST(a_skipped_barrier_faults) { CHECK(diverges("skip_barrier", "only 100 of 256 threads reach kernels.cu:")); }
TEST(two_different_barriers_fault) { CHECK(diverges("two_barriers", "only 128 of 256 threads")); }
TEST(a_skipped_shuffle_faults) { CHECK(diverges("skip_shuffle", "lanes 0x20 of warp 0 never reach")); }
TEST(a_skipped_vote_faults) { CHECK(diverges("skip_vote", "lanes 0x20 of warp 0 never reach")); }
TEST(a_shuffle_from_outside_its_mask_faults) { CHECK(diverges("read_outside_mask", "with the mask 0xffff at")); }

TEST(launches_beyond_the_limits_are_refused) {
    const Gpu gpu;
    Arrays arrays;
    void* parameter = &arrays;
    const auto is_refused = [&](unsigned x, unsigned y, unsigned threads, unsigned shared, const char* words) {
        const CUfunction copy = gpu.function("copy");
        const CUresult result = cuLaunchKernel(copy, x, y, 1, threads, 1, 1, shared, gpu.stream, &parameter, nullptr);
        return result == CUDA_ERROR_INVALID_VALUE && printed(words);
    };
    CHECK(is_refused(0, 1, 256, 0, "grid"));
    CHECK(is_refused(1u << 31, 1, 256, 0, "grid"));
    CHECK(is_refused(1, 65536, 256, 0, "grid"));
    CHECK(is_refused(1, 1, 0, 0, "block is empty"));
    CHECK(is_refused(1, 1, 1025, 0, "too large"));
    CHECK(is_refused(1, 1, 257, 0, "launch bounds"));
    CHECK(is_refused(1, 1, 256, (48 << 10) + 1, "shared memory"));
    OK(gpu.synchronize());
}

TEST(parameters_must_have_the_kernels_size) {
    const Gpu gpu;
    Arrays arrays = {gpu.upload({5}), gpu.allocate(1)};
    const auto launch = [&](std::size_t size) {
        void* extra[] = {(void*)CU_LAUNCH_PARAM_BUFFER_POINTER, &arrays, (void*)CU_LAUNCH_PARAM_BUFFER_SIZE, &size, 0};
        return cuLaunchKernel(gpu.function("copy"), 1, 1, 1, 1, 1, 1, 0, gpu.stream, nullptr, extra);
    };
    CHECK(launch(16) == CUDA_ERROR_INVALID_VALUE && printed("takes 24 bytes of parameters, not 16"));
    OK(launch(24));
    CHECK(gpu.download(arrays.to, 1) == Numbers{5});
}

static bool is_rejected(const std::string& source, const char* words) {
    return compile("#include \"common.cuh\"\n" + source, NVRTC_ERROR_COMPILATION).find(words) != std::string::npos;
}

TEST(kernels_beyond_the_limits_do_not_compile) {
    CHECK(is_rejected("struct Huge { char bytes[4097]; }; KERNEL(k, Huge) {}", "limited to 4096 bytes"));
    CHECK(is_rejected("KERNEL(k, i32) { __shared__ char cells[49153]; cells[p]++; }", "exceeds maximum object size"));
    CHECK(is_rejected("KERNEL(k, i32) { undeclared(); }", "kernels.cu:2:"));
}

TEST(only_known_options_compile) {
    CHECK(compile("", NVRTC_SUCCESS, "--ptxas-options=--verbose") == compile(""));
    CHECK(compile("", NVRTC_ERROR_INVALID_OPTION, "--use_fast_math").find("--use_fast_math") != std::string::npos);
    CHECK(nvrtcGetErrorString(NVRTC_ERROR_INVALID_OPTION) == std::string("NVRTC_ERROR_INVALID_OPTION"));
}

TEST(only_a_whole_image_for_this_card_loads) {
    const Gpu gpu;
    CUmodule module;
    const std::string too_new = compile("", NVRTC_SUCCESS, "--gpu-architecture=sm_90");
    CHECK(cuModuleLoadData(&module, too_new.c_str()) == CUDA_ERROR_NO_BINARY_FOR_GPU);
    CHECK(cuModuleLoadData(&module, compile("").substr(0, 50).c_str()) == CUDA_ERROR_INVALID_IMAGE);
    CUfunction function;
    CHECK(cuModuleGetFunction(&function, gpu.module, "absent") == CUDA_ERROR_NOT_FOUND && printed("absent"));
}
