// NVRTC. It pastes a program's headers into its source, and checks that the host's compiler takes the result.
#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <string_view>

#include "calls.h"
#include "compiler.h"

namespace cuda_double {

constexpr int ARCHITECTURES[] = {70, 75, 80, 86, 89, 90};

struct Program {
    std::string name, source;
    std::map<std::string, std::string, std::less<>> headers = {};
    std::string log = {}, cubin = {}, ptx = {};

    // Each header is pasted once. An unknown one is left for the compiler to complain of.
    std::string flattened(const std::string& file, std::string_view text, std::set<std::string>& pasted) const {
        constexpr std::string_view INCLUDE = "#include \"";
        std::string result = format("#line 1 \"%s\"\n", file.c_str());
        for (unsigned number = 1; !text.empty(); ++number) {
            const std::string_view line = text.substr(0, text.find('\n'));
            text.remove_prefix(std::min(line.size() + 1, text.size()));
            const auto header = line.starts_with(INCLUDE)
                                    ? headers.find(line.substr(INCLUDE.size(), line.rfind('"') - INCLUDE.size()))
                                    : headers.end();
            if (header == headers.end()) {
                result.append(line == "#pragma once" ? "" : line) += '\n';
                continue;
            }
            if (pasted.insert(header->first).second) result += flattened(header->first, header->second, pasted);
            result += format("#line %u \"%s\"\n", number + 1, file.c_str());
        }
        return result;
    }
};

// Returns whether the option is known. A new one may change what kernels compute, and so has to be imitated.
static bool read_option(std::string_view option, Image& image) {
    if (option == "--ftz=true") return image.flushes_denormals = true;
    for (const int architecture : ARCHITECTURES) {
        for (const auto& name : {format("sm_%d", architecture), format("compute_%d", architecture)}) {
            if (option == "--gpu-architecture=" + name) return image.target = name, true;
        }
    }
    return option == "--std=c++17" || option == "--ptxas-options=--verbose";
}

static nvrtcResult give_size(nvrtcProgram program, std::string Program::*text, std::size_t* size) {
    if (!program) return NVRTC_ERROR_INVALID_PROGRAM;
    // With its final NUL, except that a missing cubin has no size at all.
    *size = text == &Program::cubin && program->cubin.empty() ? 0 : (program->*text).size() + 1;
    return NVRTC_SUCCESS;
}

static nvrtcResult give(nvrtcProgram program, std::string Program::*text, char* out) {
    std::size_t size;
    const nvrtcResult result = give_size(program, text, &size);
    if (result == NVRTC_SUCCESS) std::copy_n((program->*text).c_str(), size, out);
    return result;
}

}  // namespace cuda_double

using namespace cuda_double;

const char* nvrtcGetErrorString(nvrtcResult code) {
    switch (code) {
        case NVRTC_SUCCESS: return "NVRTC_SUCCESS";
        case NVRTC_ERROR_INVALID_PROGRAM: return "NVRTC_ERROR_INVALID_PROGRAM";
        case NVRTC_ERROR_INVALID_OPTION: return "NVRTC_ERROR_INVALID_OPTION";
        case NVRTC_ERROR_COMPILATION: return "NVRTC_ERROR_COMPILATION";
    }
    return "NVRTC_ERROR unknown";
}

// No real release has this version, so a cache that is keyed by it keeps the double's images apart.
nvrtcResult nvrtcVersion(int* major, int* minor) {
    *major = 12, *minor = 99;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
    *count = std::size(ARCHITECTURES);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
    std::ranges::copy(ARCHITECTURES, architectures);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int header_count,
                               const char* const* headers, const char* const* header_names) {
    *program = new Program{name ? name : "default_program", source};
    for (int header = 0; header < header_count; ++header) (*program)->headers[header_names[header]] = headers[header];
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
    if (!*program) return NVRTC_ERROR_INVALID_PROGRAM;
    delete *program;
    *program = nullptr;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int option_count, const char* const* options) {
    if (!program) return NVRTC_ERROR_INVALID_PROGRAM;
    std::set<std::string> pasted;
    Image image = {"compute_70", false, program->flattened(program->name, program->source, pasted)};
    for (int option = 0; option < option_count; ++option) {
        if (read_option(options[option], image)) continue;
        program->log = format("the double does not know the option %s", options[option]);
        return NVRTC_ERROR_INVALID_OPTION;
    }
    try {
        const Compiled compiled = compile_for_host(image.source);
        program->log = compiled.log;
        if (compiled.library.empty()) return NVRTC_ERROR_COMPILATION;
    } catch (const Failure& failure) {
        program->log = failure.reason;
        return NVRTC_ERROR_COMPILATION;
    }
    program->cubin = image.target.starts_with("sm_") ? image.text() : "";
    image.target.replace(0, image.target.find('_'), "compute");
    program->ptx = image.text();
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, std::size_t* size) {
    return give_size(program, &Program::log, size);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) { return give(program, &Program::log, log); }

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, std::size_t* size) {
    return give_size(program, &Program::cubin, size);
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) { return give(program, &Program::cubin, image); }

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, std::size_t* size) { return give_size(program, &Program::ptx, size); }
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* image) { return give(program, &Program::ptx, image); }
