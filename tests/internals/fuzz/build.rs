fn main() {
    cuhold_copied::copy_library(&[]);
}
