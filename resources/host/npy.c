#include "npy.h"

#include "log.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "tensor data is read and written without swapping bytes"
#endif

/* The magic and version are followed by the header's length, in two bytes. */
enum { MAGIC_SIZE = 8, PREFIX_SIZE = 10, WRITTEN_HEADER_SIZE = 128 - PREFIX_SIZE };
static const char MAGIC[] = "\x93NUMPY\x01\x00";
static const char *const DESCR[] = {[BE_F32] = "'descr': '<f4'", [BE_I8] = "'descr': '|i1'"};

static be_dtype header_dtype(const char *path, const char *header) {
    for (be_dtype dtype = BE_F32; dtype <= BE_I8; dtype++)
        if (strstr(header, DESCR[dtype]))
            return dtype;
    fail(FAIL_INPUT, "%s: only float32 and int8 are supported", path);
}

static be_shape header_shape(const char *path, const char *header) {
    static const char key[] = "'shape': (";
    const char *next = strstr(header, key);
    if (!next)
        fail(FAIL_INPUT, "%s: the header has no shape", path);
    next += strlen(key);
    be_shape shape = {0};
    do {
        char *end;
        long long dim = strtoll(next, &end, 10);
        if (dim < 1 || dim > INT32_MAX || shape.rank == BE_MAX_RANK)
            fail(FAIL_INPUT, "%s: the shape must be 1 to 4 positive sizes", path);
        shape.dims[shape.rank++] = (int32_t)dim;
        next = end + strspn(end, ", ");
    } while (*next != ')');
    return shape;
}

tensor npy_read(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        fail(FAIL_INPUT, "%s: %s", path, strerror(errno));
    unsigned char prefix[PREFIX_SIZE];
    if (fread(prefix, sizeof prefix, 1, file) != 1 || memcmp(prefix, MAGIC, MAGIC_SIZE) != 0)
        fail(FAIL_INPUT, "%s: not a version 1 .npy file", path);

    char header[UINT16_MAX + 1];
    size_t length = prefix[MAGIC_SIZE] | (size_t)prefix[MAGIC_SIZE + 1] << 8;
    if (fread(header, 1, length, file) != length)
        fail(FAIL_INPUT, "%s: truncated", path);
    header[length] = '\0';
    if (!strstr(header, "'fortran_order': False"))
        fail(FAIL_INPUT, "%s: only C order is supported", path);

    tensor t = tensor_new(header_dtype(path, header), header_shape(path, header));
    if (fread(t.data, tensor_bytes(&t), 1, file) != 1)
        fail(FAIL_INPUT, "%s: truncated", path);
    fclose(file);
    return t;
}

void npy_write(const char *path, const tensor *t) {
    FILE *file = fopen(path, "wb");
    if (!file)
        fail(FAIL_INPUT, "%s: %s", path, strerror(errno));
    fwrite(MAGIC, MAGIC_SIZE, 1, file);
    fputc(WRITTEN_HEADER_SIZE, file);
    fputc(0, file);
    int used = fprintf(file, "{%s, 'fortran_order': False, 'shape': (", DESCR[t->dtype]);
    for (int i = 0; i < t->shape.rank; i++)
        used += fprintf(file, "%d,", t->shape.dims[i]);
    fprintf(file, "%-*s\n", WRITTEN_HEADER_SIZE - used - 1, ")}");
    fwrite(t->data, tensor_bytes(t), 1, file);
    if (ferror(file) || fclose(file) != 0)
        fail(FAIL_INPUT, "%s: %s", path, strerror(errno));
    log_line("wrote %s: %s %s", path, be_dtype_name(t->dtype), shape_format(&t->shape).text);
}
