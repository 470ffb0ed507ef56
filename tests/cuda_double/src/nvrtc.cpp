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

// None of these changes what a correct kernel computes. An option that does has to be imitated before it is let in.
constexpr std::string_view HARMLESS_OPTIONS[] = {
    "--std=c++17", "-std=c++17", "--generate-line-info", "-lineinfo", "--device-as-default-execution-space",
    "-default-device", "--ftz=false", "--fmad=true", "--prec-div=true", "--prec-sqrt=true", "--minimal",
};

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

// Returns whether the option is known, and notes the target if it names one.
static bool read_option(std::string_view option, std::string& target) {
    for (const int architecture : ARCHITECTURES) {
        for (const auto& name : {format("sm_%d", architecture), format("compute_%d", architecture)}) {
            if (option == "--gpu-architecture=" + name || option == "-arch=" + name) return target = name, true;
        }
    }
    return std::ranges::count(HARMLESS_OPTIONS, option) > 0;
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
    std::string target = "compute_70";
    for (int option = 0; option < option_count; ++option) {
        if (read_option(options[option], target)) continue;
        program->log = format("the double does not know the option %s", options[option]);
        return NVRTC_ERROR_INVALID_OPTION;
    }
    std::set<std::string> pasted;
    const std::string source = program->flattened(program->name, program->source, pasted);
    try {
        const Compiled compiled = compile_for_host(source);
        program->log = compiled.log;
        if (compiled.library.empty()) return NVRTC_ERROR_COMPILATION;
    } catch (const Failure& failure) {
        program->log = failure.reason;
        return NVRTC_ERROR_COMPILATION;
    }
    program->cubin = target.starts_with("sm_") ? Image{target, source}.text() : "";
    program->ptx = Image{"compute" + target.substr(target.find('_')), source}.text();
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
