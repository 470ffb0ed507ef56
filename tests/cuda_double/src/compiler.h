// Compiling a module for the host.
#pragma once
#include <string>

namespace cuda_double {

struct Compiled {
    // The path of a shared object, or empty if the log has errors.
    std::string library;
    std::string log;
};

// The result is cached on disk, by the content of the source, the prelude and the command.
Compiled compile_for_host(const std::string& source);

// What the double's NVRTC gives in place of a cubin or PTX: the source, under a line that says how it was compiled.
struct Image {
    // As in the option: sm_80 for a cubin, or compute_80 for PTX.
    std::string target;
    bool flushes_denormals;
    std::string source;

    std::string text() const;
    // Fails if it is not a whole image.
    static Image parse(const char* text);
};

}  // namespace cuda_double
