// Package vllmtest runs a real vLLM for a test, on Linux, with no GPU and no weights.
// Everything is vLLM's own but the forward pass, for which vllm_stub.py stands in.
//
// The program is the one that TOKREC_VLLM names, which .ci/run installs. Without it the
// test is skipped, or fails if CI is "true". A start takes about 10 s of CPU and 530 MB.
package vllmtest
