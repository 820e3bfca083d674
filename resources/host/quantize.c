#include "quantize.h"

#include "log.h"

#include <string.h>

/* Maps [-1, 1), the range of generated inputs, onto int8. */
static const float INPUT_STEP = 1.0f / 128;

static be_convert find_op(const be_op_library *library, const char *name) {
    for (size_t i = 0; i < library->op_count; i++)
        if (strcmp(library->ops[i].name, name) == 0)
            return library->ops[i].run;
    fail(FAIL_PLUGIN, "op library %s has no operator %s", library->name, name);
}

static void convert(const be_op_library *library, const char *name, tensor *t, be_dtype to,
                    float step) {
    tensor result = tensor_new(to, t->shape);
    log_line("%s %s, op library: %s", name, shape_format(&t->shape).text, library->name);
    find_op(library, name)(t->data, result.data, be_count(&t->shape), step);
    tensor_free(t);
    *t = result;
}

void quantize_input(const be_op_library *library, tensor *t) {
    if (t->dtype != BE_F32)
        fail(FAIL_INPUT, "--quantize-io needs f32 inputs");
    convert(library, "quantize", t, BE_I8, INPUT_STEP);
}

void dequantize_output(const be_op_library *library, be_op op, tensor *t) {
    bool sums_products = op == BE_MATMUL || op == BE_CONV2D;
    convert(library, "dequantize", t, BE_F32, sums_products ? INPUT_STEP * INPUT_STEP : INPUT_STEP);
}
