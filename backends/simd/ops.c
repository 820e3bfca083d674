/* The operators that have one kernel each. */
#include "kernels.h"

bool simd_add(const simd_job *job) {
    size_t count = be_count(&job->graph->out);
    job->vectors->add(job->acc, job->a, count);
    job->vectors->add(job->acc, job->b, count);
    return true;
}

bool simd_mean(const simd_job *job) {
    const int32_t *dims = job->graph->a.dims;
    size_t batch = dims[0], pixels = (size_t)dims[1] * dims[2], channels = dims[3];
    for (size_t i = 0; i < batch * pixels; i++)
        job->vectors->add(job->acc + i / pixels * channels, job->a + i * channels * job->size,
                          channels);
    return true;
}

bool simd_matmul(const simd_job *job) {
    size_t rows = job->graph->a.dims[0], depth = job->graph->b.dims[0],
           columns = job->graph->b.dims[1];
    for (size_t row = 0; row < rows; row++)
        for (size_t k = 0; k < depth; k++)
            job->vectors->axpy(job->acc + row * columns, job->a + (row * depth + k) * job->size,
                               job->b + k * columns * job->size, columns);
    return true;
}
