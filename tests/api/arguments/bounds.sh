#!/bin/sh
# Makes the images of bounds.cu. It needs CUDA 13.0's nvcc, ptxas and fatbinary on PATH.
set -eu
cd "$(dirname "$0")"
nvcc -arch=sm_90 -ptx bounds.cu
ptxas -arch=sm_90 bounds.ptx -o bounds.cubin
members='--64 --image3=kind=elf,sm=90,file=bounds.cubin --image3=kind=ptx,sm=90,file=bounds.ptx'
fatbinary --create=bounds.fatbin --compress=false $members
fatbinary --create=bounds-lz4.fatbin --compress-all --compress-mode=speed $members
fatbinary --create=bounds-zstd.fatbin --compress-all --compress-mode=size $members
