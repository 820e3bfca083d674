// Two kernels.
int add(int x) {
    if (x < 0)
        return 0;
    return x + 2;
}
int mul(int x) {
    return x * 2;
}
int main(int count, char **words) {
    return words[1][0] == 'a' ? add(2) : mul(2);
}
