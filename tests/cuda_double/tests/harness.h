// Each test has a process of its own, since faults are sticky and the settings are read once.
#pragma once
#include <cstdlib>
#include <string>
#include <vector>

#include "../src/api.h"

#define TEST(name)                                          \
    static void name();                                     \
    static const bool name##_added = add_test(#name, name); \
    static void name()

#define CHECK(...) check((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
#define OK(...) CHECK((__VA_ARGS__) == 0)

bool add_test(const char* name, void (*body)());
void check(bool condition, const char* text, const char* file, int line);

// Sets one of the double's variables, before its first call.
inline void set(const char* name, const char* value) { setenv(name, value, true); }

// What the double has printed, and no call to this or to `printed` has seen.
std::string unread();

// Whether the double has printed these words since the last call. A test fails if it leaves anything unread.
bool printed(const std::string& words);

// Compiles a source that may include common.cuh. Gives the cubin, or else the log.
std::string compile(const std::string& source, nvrtcResult expected = NVRTC_SUCCESS,
                    const char* option = "--std=c++17");

using Numbers = std::vector<int>;

// 0, 1, 2 and so on.
Numbers counting(int count);

// The twin of the struct in kernels.cu.
struct Arrays {
    CUdeviceptr from = 0, to = 0;
    long long offset = 0;
};

// A GPU that is current, with a stream and with kernels.cu loaded.
struct Gpu {
    CUcontext context;
    CUstream stream;
    CUmodule module;
    // A kernel cannot be looked up during a capture, so this one is kept.
    CUfunction copy_kernel;

    explicit Gpu(int ordinal = 0, const char* option = "--std=c++17");

    // The same context and module, with a new stream.
    Gpu with_new_stream() const;
    // An event that follows the work that has been queued.
    CUevent record() const;
    void begin_capture() const { OK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)); }
    // Ends the capture, and keeps only the executable graph.
    CUgraphExec instantiate() const;

    CUdeviceptr allocate(int count) const;
    int* pinned(int count) const;
    CUdeviceptr upload(const Numbers& numbers) const;
    Numbers download(CUdeviceptr from, int count) const;
    CUfunction function(const char* name) const;
    CUresult launch(const char* name, Arrays arrays, unsigned blocks = 1, unsigned threads = 256) const;
    // Copies one number, by a kernel.
    CUresult copy(CUdeviceptr from, CUdeviceptr to) const;
    CUresult synchronize() const { return cuStreamSynchronize(stream); }
    // Whether the queued work faults with this code, and the double says why in these words.
    bool faults(CUresult code, const std::string& words) const { return synchronize() == code && printed(words); }
};
