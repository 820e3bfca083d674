// The sample ABI on an NVIDIA GPU, with a thread for each output element.
// The kernel `host` runs the same arithmetic on the CPU, so that it can be checked without a GPU.
#include "element.cuh"

#include <cstring>

template <typename T> __global__ void compute_all(Problem<T> problem, size_t count) {
    size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < count)
        compute(problem, i);
}

static void (*log_line)(const char *format, ...);

static bool succeeded(cudaError_t status, const char *what) {
    if (status != cudaSuccess)
        log_line("cuda: %s failed: %s", what, cudaGetErrorString(status));
    return status == cudaSuccess;
}

template <typename T> struct DeviceArray {
    T *data = nullptr;
    size_t bytes = 0;

    ~DeviceArray() { cudaFree(data); }

    bool allocate(const be_shape &shape) {
        bytes = be_count(&shape) * sizeof(T);
        return succeeded(cudaMalloc(&data, bytes), "cudaMalloc");
    }

    bool upload(const be_shape &shape, const void *values) {
        return allocate(shape) &&
               succeeded(cudaMemcpy(data, values, bytes, cudaMemcpyHostToDevice), "an upload");
    }
};

template <typename T>
static bool run_on_gpu(const be_graph *graph, const void *a, const void *b, void *out) {
    const unsigned threads = 256;
    DeviceArray<T> left, right, result;
    if (!left.upload(graph->a, a) || (graph->op != BE_MEAN && !right.upload(graph->b, b)) ||
        !result.allocate(graph->out))
        return false;
    Problem<T> problem{*graph, be_conv_of(graph), left.data, right.data, result.data};
    size_t count = be_count(&graph->out);
    compute_all<<<unsigned((count + threads - 1) / threads), threads>>>(problem, count);
    // The copy waits for the kernel, and so reports its faults.
    return succeeded(cudaGetLastError(), "the launch") &&
           succeeded(cudaMemcpy(out, result.data, result.bytes, cudaMemcpyDeviceToHost),
                     "the kernel");
}

template <typename T>
static bool run_on_host(const be_graph *graph, const void *a, const void *b, void *out) {
    Problem<T> problem{*graph, be_conv_of(graph), static_cast<const T *>(a),
                       static_cast<const T *>(b), static_cast<T *>(out)};
    for (size_t i = 0, count = be_count(&graph->out); i < count; i++)
        compute(problem, i);
    return true;
}

static bool build(const be_host *host, const be_graph *graph, be_program *program) {
    bool is_f32 = graph->dtype == BE_F32;
    const char *kernel = graph->kernel ? graph->kernel : "gpu";
    log_line = host->log;
    if (strcmp(kernel, "host") == 0) {
        *program = {"cuda", "host", is_f32 ? run_on_host<float> : run_on_host<int8_t>};
        return true;
    }
    if (strcmp(kernel, "gpu") != 0) {
        log_line("cuda: no %s kernel named %s", be_op_name(graph->op), kernel);
        return false;
    }
    *program = {"cuda", "gpu", is_f32 ? run_on_gpu<float> : run_on_gpu<int8_t>};
    return succeeded(cudaSetDevice(0), "finding a GPU");
}

const be_backend *backend_register(void) {
    static const be_backend backend = {BE_ABI_VERSION, "cuda", build};
    return &backend;
}
