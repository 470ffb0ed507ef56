// Fills the double's cache with the modules in a folder.
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>
#include <vector>

#include "src/api.h"

struct Source {
    std::string name, text;
};

static bool compile(const Source& module, const std::vector<Source>& headers) {
    std::vector<const char*> names, texts;
    for (const Source& header : headers) names.push_back(header.name.c_str()), texts.push_back(header.text.c_str());
    nvrtcProgram program;
    nvrtcCreateProgram(&program, module.text.c_str(), module.name.c_str(), headers.size(), texts.data(), names.data());
    const bool is_compiled = nvrtcCompileProgram(program, 0, nullptr) == NVRTC_SUCCESS;
    std::size_t size;
    nvrtcGetProgramLogSize(program, &size);
    std::vector<char> log(size);
    nvrtcGetProgramLog(program, log.data());
    nvrtcDestroyProgram(&program);
    std::cerr << log.data();
    return is_compiled;
}

int main(int count, char** arguments) {
    if (count != 2) return std::cerr << "usage: precompile FOLDER\n", 2;
    std::vector<Source> modules, headers;
    for (const auto& entry : std::filesystem::directory_iterator(arguments[1])) {
        const auto& path = entry.path();
        const Source source = {path.filename(), (std::ostringstream() << std::ifstream(path).rdbuf()).str()};
        (path.extension() == ".cu" ? modules : headers).push_back(source);
    }
    bool are_compiled = true;
    for (const Source& module : modules) are_compiled &= compile(module, headers);
    return are_compiled ? 0 : 1;
}
