package main

import (
	"syscall"
	"testing"
)

// BenchmarkHostileAnswers gives each tick's time and peak memory.
func BenchmarkHostileAnswers(b *testing.B) {
	for _, answer := range hostileAnswers() {
		b.Run(answer.name, func(b *testing.B) {
			s := newSandbox(b)
			s.configureHostile(answer)
			var peakKiB int64
			for b.Loop() {
				tick := s.command("record")
				if out, err := tick.CombinedOutput(); err != nil {
					b.Fatalf("%v: %s", err, out)
				}
				peakKiB = max(peakKiB, int64(tick.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)) //nolint:unconvert // int32 on some systems
			}
			b.ReportMetric(float64(peakKiB)/1024, "peak-MiB")
		})
	}
}
