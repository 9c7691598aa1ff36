//go:build unix

package store

import (
	"io/fs"
	"os"
	"syscall"
)

// inheritOwner keeps a file that root rewrites usable by the user whose cron job records into it.
func inheritOwner(path string, old fs.FileInfo) error {
	stat, ok := old.Sys().(*syscall.Stat_t)
	if !ok || int(stat.Uid) == os.Geteuid() && int(stat.Gid) == os.Getegid() {
		return nil
	}
	if err := os.Lchown(path, int(stat.Uid), int(stat.Gid)); err != nil && int(stat.Uid) != os.Geteuid() {
		return err
	}
	return nil
}
