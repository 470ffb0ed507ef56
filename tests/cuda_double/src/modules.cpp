// Loading modules, and launching their kernels.
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>

#include "capture.h"
#include "compiler.h"
#include "grid.h"
#include "settings.h"
#include "streams.h"

namespace cuda_double {

struct Module {
    void* library;
    bool flushes_denormals;
};

// A cubin runs on later GPUs of its generation, and PTX on any later GPU.
static bool runs_here(const std::string& target) {
    const int built = std::atoi(target.c_str() + target.find('_') + 1), card = settings().capability;
    return built <= card && (target.starts_with("compute_") || built / 10 == card / 10);
}

static bool is_within(Index size, Index limit) {
    return size.x - 1 < limit.x && size.y - 1 < limit.y && size.z - 1 < limit.z;
}

static void check_limits(const Kernel& kernel, Index grid, Index block, unsigned shared_bytes) {
    require(is_within(grid, {0x7fffffff, 65535, 65535}), "the grid is empty or too large");
    require(is_within(block, {MOST_THREADS, MOST_THREADS, 64}), "the block is empty or too large");
    const unsigned threads = block.x * block.y * block.z;
    require(threads <= MOST_THREADS, "the block is empty or too large");
    require(threads <= kernel.most_threads, "the block exceeds the kernel's launch bounds");
    require(shared_bytes <= 48 << 10, "the shared memory exceeds 48 KiB");
}

// Every kernel takes one struct. Only the form that uses `extra` says how large the caller believes it to be.
static const char* find_parameters(const Kernel& kernel, void** parameters, void** extra) {
    require(!parameters != !extra, "the parameters must be given in exactly one way");
    if (parameters) return static_cast<const char*>(parameters[0]);
    const char* buffer = nullptr;
    std::size_t size = 0;
    for (; std::size_t(extra[0]) != CU_LAUNCH_PARAM_END; extra += 2) {
        switch (std::size_t(extra[0])) {
            case CU_LAUNCH_PARAM_BUFFER_POINTER: buffer = static_cast<const char*>(extra[1]); break;
            case CU_LAUNCH_PARAM_BUFFER_SIZE: size = *static_cast<const std::size_t*>(extra[1]); break;
            default: require(false, "`extra` has an unknown key");
        }
    }
    require(buffer, "`extra` has no buffer");
    if (size == kernel.parameter_size) return buffer;
    const auto reason = format("the kernel takes %u bytes of parameters, not %zu", kernel.parameter_size, size);
    throw Failure{CUDA_ERROR_INVALID_VALUE, reason};
}

}  // namespace cuda_double

using namespace cuda_double;

CUresult cuModuleLoadData(CUmodule* module, const void* text) {
    return call([&] {
        Card& card = current_card();
        forbid_while_capturing();
        const Image image = Image::parse(static_cast<const char*>(text));
        if (!runs_here(image.target)) throw Failure{CUDA_ERROR_NO_BINARY_FOR_GPU};
        const Compiled compiled = compile_for_host(image.source);
        if (compiled.library.empty()) throw Failure{CUDA_ERROR_INVALID_IMAGE, compiled.log};
        void* library = dlopen(compiled.library.c_str(), RTLD_NOW | RTLD_LOCAL);
        if (!library) throw Failure{CUDA_ERROR_INVALID_IMAGE, dlerror()};
        *static_cast<Runtime**>(dlsym(library, "cuda_double_runtime")) = &runtime;
        *module = card.adopt(new Module{library, image.flushes_denormals});
    });
}

// The driver loads a kernel lazily, so this call may allocate.
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    return call([&] {
        Card& card = current_card();
        forbid_while_capturing();
        void* library = card.own(module).library;
        const auto* kernel = static_cast<const Kernel*>(dlsym(library, format("cuda_double_kernel_%s", name).c_str()));
        if (!kernel) throw Failure{CUDA_ERROR_NOT_FOUND, format("the module has no kernel %s", name)};
        const auto* shared = static_cast<char* const*>(dlsym(library, "cuda_double_shared"));
        *function = card.adopt(new Function{name, *kernel, {shared[0], shared[1]}, module->flushes_denormals});
    });
}

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream queue, void** parameters,
                        void** extra) {
    return call([&] {
        Stream& stream = current_stream(queue);
        const Function& function = stream.card.own(handle);
        const Index grid = {grid_x, grid_y, grid_z}, block = {block_x, block_y, block_z};
        const char* given;
        try {
            check_limits(function.kernel, grid, block, shared_bytes);
            given = find_parameters(function.kernel, parameters, extra);
        } catch (const Failure& failure) {
            throw Failure{failure.code, function.name + ": " + failure.reason};
        }
        std::vector<char> copy(given, given + function.kernel.parameter_size);
        stream.launch("kernel " + function.name, [=, &card = stream.card, &function, copy = std::move(copy)] {
            run_grid(card, function, grid, block, copy.data());
        });
    });
}
