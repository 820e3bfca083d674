/* What the host works out about a graph before any backend sees it. */
#ifndef HOST_GRAPH_H
#define HOST_GRAPH_H

#include "tensor.h"

/* Checks the input shapes, and fills in `out`, `multiplier` and `shift`. */
be_graph graph_complete(be_graph graph);

/* Whether two backends' results agree: exactly in i8, up to the order of the sum in f32. */
bool graph_results_agree(const be_graph *graph, const tensor *actual, const tensor *expected);

#endif
