#include "compiler.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "calls.h"

// The build supplies COMPILER, MODULE_CACHE, and PRELUDE: the path of device/prelude.h with its header pasted in.
asm(".pushsection .rodata; cuda_double_prelude: .incbin \"" PRELUDE "\"; .byte 0; .popsection");
extern "C" [[gnu::visibility("hidden")]] const char cuda_double_prelude[];

namespace cuda_double {

// Like NVRTC, it has no system headers and fuses multiplications with additions. No array may exceed a block's 48 KiB
// of static shared memory. The script takes the stem of the paths, and names the library only once it is whole.
constexpr char SCRIPT[] =
    COMPILER " -std=c++17 -O2 -fpeel-loops -march=x86-64-v3 -ffp-contract=fast -fno-math-errno -fno-strict-aliasing"
             " -nostdinc -fno-exceptions -fsanitize=bounds-strict -fno-sanitize-recover -Werror=larger-than=49152"
             " -fPIC -fvisibility=hidden -c \"$0.cpp\" -o \"$0.o\" 2>\"$0.log\" && "
    COMPILER " -shared -nostartfiles -Wl,--as-needed,--no-undefined \"$0.o\" -o \"$0.part\" 2>>\"$0.log\" && "
             "mv \"$0.part\" \"$0.so\" && rm \"$0.o\" \"$0.log\"";

constexpr std::string_view IMAGE_START = "// cuda double image for ", IMAGE_END = "\n// end of image\n";

class File {
    std::FILE* const file;

public:
    File(const std::string& path, const char* mode) : file(std::fopen(path.c_str(), mode)) {
        if (!file) throw Failure{CUDA_ERROR_NOT_FOUND, path + ": " + std::strerror(errno)};
    }
    ~File() { std::fclose(file); }
    operator std::FILE*() const { return file; }
};

static std::string read_file(const std::string& path) {
    const File file(path, "re");
    std::string text;
    for (int byte; (byte = std::fgetc(file)) != EOF;) text += char(byte);
    return text;
}

static void run_script(const std::string& stem) {
    // The caller's environment may be empty, and should not sway a cached result.
    const char* arguments[] = {"sh", "-c", SCRIPT, stem.c_str(), nullptr};
    const char* environment[] = {"PATH=/usr/bin:/bin", nullptr};
    pid_t child;
    const int error = posix_spawn(&child, "/bin/sh", nullptr, nullptr, const_cast<char**>(arguments),
                                  const_cast<char**>(environment));
    require(error == 0, "/bin/sh could not be started", CUDA_ERROR_NOT_FOUND);
    while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
}

Compiled compile_for_host(const std::string& source) {
    const std::string whole = cuda_double_prelude + source;
    const std::string stem = MODULE_CACHE + format("/%016zx", std::hash<std::string>()(SCRIPT + whole));
    const std::string library = stem + ".so";
    const auto exists = [&] { return access(library.c_str(), F_OK) == 0; };
    if (!exists()) {
        // Of the processes that want one module, the first compiles it and the others wait.
        const File lock(stem + ".lock", "we");
        while (flock(fileno(lock), LOCK_EX) < 0 && errno == EINTR) continue;
        if (!exists()) {
            std::fputs(whole.c_str(), File(stem + ".cpp", "we"));
            run_script(stem);
        }
        if (!exists()) return {.library = "", .log = read_file(stem + ".log")};
    }
    return {.library = library, .log = ""};
}

std::string Image::text() const {
    return std::string(IMAGE_START) + target + (flushes_denormals ? " ftz\n" : "\n") + source + std::string(IMAGE_END);
}

Image Image::parse(const char* text) {
    std::string_view rest = text;
    if (!rest.starts_with(IMAGE_START) || !rest.ends_with(IMAGE_END)) throw Failure{CUDA_ERROR_INVALID_IMAGE};
    rest = rest.substr(IMAGE_START.size(), rest.size() - IMAGE_START.size() - IMAGE_END.size());
    const std::string line(rest.substr(0, rest.find('\n')));
    return {line.substr(0, line.find(' ')), line.ends_with(" ftz"), std::string(rest.substr(line.size() + 1))};
}

}  // namespace cuda_double
