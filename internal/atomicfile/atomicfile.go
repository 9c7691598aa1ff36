// Package atomicfile writes a file whole or not at all.
package atomicfile

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces the file at path with what fill writes. If anything fails, an
// earlier file stays as it was; an error from fill is returned unchanged.
//
// A symbolic link is followed, and an existing file keeps its mode. What cannot
// be replaced (a device, a FIFO, standard output) is written directly.
func Write(path string, fill func(io.Writer) error) error {
	old, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return replace(path, nil, fill)
	case err != nil:
		return writeError(path, err)
	case !old.Mode().IsRegular():
		return writeDirectly(path, fill)
	}
	// With output redirected, /dev/stdout leads to a regular file, which the
	// shell holds open and may be appending to.
	for _, stream := range []*os.File{os.Stdout, os.Stderr} {
		if info, err := stream.Stat(); err == nil && os.SameFile(old, info) {
			return writeBuffered(path, stream, fill)
		}
	}
	return replace(path, old, fill)
}

func writeDirectly(path string, fill func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return writeError(path, err)
	}
	defer file.Close()
	if err := writeBuffered(path, file, fill); err != nil {
		return err
	}
	return writeError(path, file.Close())
}

// replace writes a temporary file and renames it over path. old is nil for a new file.
func replace(path string, old fs.FileInfo, fill func(io.Writer) error) (err error) {
	target, err := FollowLinks(path)
	if err != nil {
		return writeError(path, err)
	}
	mode := fs.FileMode(0o666)
	if old != nil {
		mode = old.Mode().Perm()
	}
	// os.CreateTemp would force mode 0600 where the umask should decide.
	folder, _ := filepath.Split(target)
	temp, err := os.OpenFile(folder+".tokrec-"+rand.Text()[:12]+".tmp", os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return writeError(path, err)
	}
	defer func() {
		if err != nil {
			temp.Close()
			os.Remove(temp.Name())
		}
	}()
	if old != nil {
		_ = temp.Chmod(mode) // undoes the umask; some file systems have no modes
	}
	if err := writeBuffered(path, temp, fill); err != nil {
		return err
	}
	if err := temp.Sync(); err != nil {
		return writeError(path, err)
	}
	if err := temp.Close(); err != nil {
		return writeError(path, err)
	}
	if err := os.Rename(temp.Name(), target); err != nil {
		return writeError(path, err)
	}
	SyncFolderOf(target)
	return nil
}

// SyncFolderOf makes a file's new name survive a power cut, on systems that can sync a folder.
func SyncFolderOf(path string) {
	folderPath, _ := filepath.Split(path)
	if folder, err := os.Open(folderPath + "."); err == nil {
		_ = folder.Sync()
		folder.Close()
	}
}

// FollowLinks returns the path that a chain of symbolic links ends at. Unlike with
// filepath.EvalSymlinks, the file there need not exist.
// It does not clean paths: ".." after a link is not textual.
func FollowLinks(path string) (string, error) {
	const maxLinks = 40
	for range maxLinks {
		next, err := os.Readlink(path)
		if err != nil {
			return path, nil
		}
		if !filepath.IsAbs(next) {
			folder, _ := filepath.Split(path)
			next = folder + next
		}
		path = next
	}
	return "", errors.New("too many levels of symbolic links")
}

func writeBuffered(path string, file *os.File, fill func(io.Writer) error) error {
	buffer := bufio.NewWriterSize(namedWriter{path, file}, 64<<10)
	if err := fill(buffer); err != nil {
		return err
	}
	return buffer.Flush()
}

// namedWriter reports errors under the name that the user gave.
type namedWriter struct {
	path string
	file *os.File
}

func (w namedWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	return n, writeError(w.path, err)
}

// writeError reports an error under path, in place of the temporary file's name. It keeps nil as nil.
func writeError(path string, err error) error {
	if err == nil {
		return nil
	}
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	return fmt.Errorf("cannot write %q: %w", path, err)
}
