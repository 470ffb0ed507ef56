// Graphs that have been captured. An executable graph and each of its launches have their own copies of the work.
#include "capture.h"

namespace cuda_double {

struct Executable {
    Graph graph;
    // A launch follows the one before it, even on another stream.
    Mark last_launch = {};
};

}  // namespace cuda_double

using namespace cuda_double;

CUresult cuGraphDestroy(CUgraph graph) {
    return call([&] { current_card().destroy(graph); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
    return call([&] {
        Card& card = current_card();
        forbid_while_capturing();
        require(flags == 0, "the double knows no flags for a graph", CUDA_ERROR_NOT_SUPPORTED);
        *executable = card.adopt(new Executable{card.own(graph)});
    });
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream queue) {
    return call([&] {
        Stream& stream = current_stream(queue);
        Executable& executable = stream.card.own(handle);
        stream.forbid_in_capture("the launch of a graph cannot be captured");
        stream.launch_graph(executable.graph.work, executable.last_launch);
        executable.last_launch = stream.end();
    });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    return call([&] {
        Card& card = current_card();
        forbid_while_capturing();
        card.destroy(executable);
    });
}
