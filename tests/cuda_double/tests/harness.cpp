#include "harness.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <map>
#include <numeric>
#include <sstream>

static std::string kernels, common_header;

static std::map<std::string, void (*)()>& tests() {
    static std::map<std::string, void (*)()> tests;
    return tests;
}

bool add_test(const char* name, void (*body)()) { return tests().emplace(name, body).second; }

// Standard error is a file in memory.
std::string unread() {
    static off_t position = 0;
    char text[4096];
    const ssize_t size = std::max<ssize_t>(0, pread(STDERR_FILENO, text, sizeof text, position));
    position += size;
    return std::string(text, size);
}

void check(bool condition, const char* text, const char* file, int line) {
    if (condition) return;
    std::printf("%s:%d: %s\n%s", file, line, text, unread().c_str());
    std::exit(1);
}

bool printed(const std::string& words) {
    const std::string text = unread();
    const bool is_found = text.find(words) != text.npos;
    if (!is_found) std::printf("the double printed: %s\n", text.c_str());
    return is_found;
}

std::string compile(const std::string& source, nvrtcResult expected, const char* option) {
    const char *header = common_header.c_str(), *name = "common.cuh", *options[] = {"--gpu-architecture=sm_80", option};
    nvrtcProgram program;
    OK(nvrtcCreateProgram(&program, source.c_str(), "kernels.cu", 1, &header, &name));
    const nvrtcResult result = nvrtcCompileProgram(program, 2, options);
    std::size_t size;
    OK((result ? nvrtcGetProgramLogSize : nvrtcGetCUBINSize)(program, &size));
    std::string text(size, 0);
    OK((result ? nvrtcGetProgramLog : nvrtcGetCUBIN)(program, text.data()));
    OK(nvrtcDestroyProgram(&program));
    check(result == expected, result ? text.c_str() : "it compiled", __FILE__, __LINE__);
    return text;
}

Numbers counting(int count) {
    Numbers numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
}

Gpu::Gpu(int ordinal, const char* option) {
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, ordinal));
    OK(cuCtxSetCurrent(context));
    OK(cuStreamCreate(&stream, 0));
    OK(cuModuleLoadData(&module, compile(kernels, NVRTC_SUCCESS, option).c_str()));
    copy_kernel = function("copy");
}

Gpu Gpu::with_new_stream() const {
    Gpu other = *this;
    OK(cuCtxSetCurrent(context));
    OK(cuStreamCreate(&other.stream, 0));
    return other;
}

CUevent Gpu::record() const {
    CUevent event;
    OK(cuEventCreate(&event, 0));
    OK(cuEventRecord(event, stream));
    return event;
}

CUgraphExec Gpu::instantiate() const {
    CUgraph graph;
    CUgraphExec executable;
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(cuGraphDestroy(graph));
    return executable;
}

CUdeviceptr Gpu::allocate(int count) const {
    CUdeviceptr address;
    OK(cuMemAlloc_v2(&address, count * sizeof(int)));
    return address;
}

int* Gpu::pinned(int count) const {
    void* pointer;
    OK(cuMemHostAlloc(&pointer, count * sizeof(int), 0));
    return static_cast<int*>(pointer);
}

CUdeviceptr Gpu::upload(const Numbers& numbers) const {
    const CUdeviceptr address = allocate(numbers.size());
    OK(cuMemcpyHtoDAsync_v2(address, numbers.data(), numbers.size() * sizeof(int), stream));
    return address;
}

Numbers Gpu::download(CUdeviceptr from, int count) const {
    Numbers numbers(count);
    OK(cuMemcpyDtoHAsync_v2(numbers.data(), from, count * sizeof(int), stream));
    OK(synchronize());
    return numbers;
}

CUfunction Gpu::function(const char* name) const {
    CUfunction function;
    OK(cuModuleGetFunction(&function, module, name));
    return function;
}

CUresult Gpu::launch(const char* name, Arrays arrays, unsigned blocks, unsigned threads) const {
    void* parameter = &arrays;
    return cuLaunchKernel(function(name), blocks, 1, 1, threads, 1, 1, 0, stream, &parameter, nullptr);
}

CUresult Gpu::copy(CUdeviceptr from, CUdeviceptr to) const {
    Arrays arrays = {from, to};
    void* parameter = &arrays;
    return cuLaunchKernel(copy_kernel, 1, 1, 1, 1, 1, 1, 0, stream, &parameter, nullptr);
}

static std::string read_file(const char* path) {
    std::ifstream file(path);
    check(file.is_open(), "cannot be opened", path, 0);
    return (std::ostringstream() << file.rdbuf()).str();
}

static bool passes(void (*body)()) {
    std::fflush(stdout);
    const pid_t child = fork();
    if (child == 0) {
        dup2(memfd_create("stderr", 0), STDERR_FILENO);
        body();
        const std::string rest = unread();
        check(rest.empty(), rest.c_str(), "unexpected output", 0);
        std::exit(0);
    }
    int status;
    return waitpid(child, &status, 0) == child && status == 0;
}

int main(int count, char** arguments) {
    check(count == 3, "usage: self_test kernels.cu common.cuh", arguments[0], 0);
    kernels = read_file(arguments[1]);
    common_header = read_file(arguments[2]);
    std::size_t failed = 0;
    for (const auto& [name, body] : tests()) {
        const bool has_passed = passes(body);
        std::printf("%s %s\n", has_passed ? "ok  " : "FAIL", name.c_str());
        failed += !has_passed;
    }
    std::printf("%zu passed, %zu failed\n", tests().size() - failed, failed);
    return failed != 0;
}
