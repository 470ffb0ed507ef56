#include "settings.h"

#include <charconv>
#include <cstdlib>
#include <string_view>

#include "calls.h"

namespace cuda_double {

static std::string_view variable(const char* name) {
    const char* value = std::getenv(name);
    return value ? value : "";
}

// A mistyped value must not leave a test passing without the failure that it asked for.
static std::uint64_t parse(const char* name, std::string_view text) {
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (error != std::errc() || end != text.end()) {
        report(name, {CUDA_ERROR_INVALID_VALUE, format("'%s' is not a number", std::getenv(name))});
        std::_Exit(2);
    }
    return value;
}

static std::uint64_t number(const char* name, std::uint64_t otherwise) {
    return variable(name).empty() ? otherwise : parse(name, variable(name));
}

static Trigger trigger(const char* name) {
    const std::string_view text = variable(name);
    if (text.empty()) return {};
    const bool repeats = text.ends_with('+');
    return {.first = parse(name, text.substr(0, text.size() - repeats)), .repeats = repeats};
}

Settings& settings() {
    static Settings& settings = *new Settings{
        .cards = int(number("CUDA_DOUBLE_CARDS", 1)),
        .driver_version = int(number("CUDA_DOUBLE_DRIVER", 12080)),
        .capability = int(number("CUDA_DOUBLE_CAPABILITY", 80)),
        .multiprocessors = int(number("CUDA_DOUBLE_MULTIPROCESSORS", 108)),
        .memory = number("CUDA_DOUBLE_MEMORY", 4ull << 30),
        .fail_allocation = trigger("CUDA_DOUBLE_FAIL_ALLOCATION"),
        .fail_launch = trigger("CUDA_DOUBLE_FAIL_LAUNCH"),
        .fault_launch = trigger("CUDA_DOUBLE_FAULT_LAUNCH"),
        .trace = number("CUDA_DOUBLE_TRACE", 0) != 0,
    };
    return settings;
}

}  // namespace cuda_double
