fn main() {
    backend_xtask::main()
}
