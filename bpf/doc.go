// Package bpf loads Sightline's kernel programs and keeps the maps that they read.
//
// The programs are a fixed set. Policies are data: [Kernel.Arm] points a cgroup at rule tables,
// which subjects with the same rules share.
package bpf

//go:generate go tool bpf2go -cc clang-19 -strip llvm-strip-19 -target amd64,arm64 -tags linux -output-stem object -type stream -type form -type flag -type limit -type record -type parent -type mask -type endpoint -type kind -type apart -type role -type target -type exception -type access -type source -type link -type trait -type word -type turning -type tally -type table c c/sightline.c -- -O2 -g -mcpu=v3 -Wall -Werror -Wno-visibility
