package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tokrec/tokrec/internal/atomicfile"
)

// duckDB is a history, already stitched, as a DuckDB database and as a Parquet file.
type duckDB struct{ databasePath, parquetPath string }

// The rows are sorted as they compress best, and version 2 of Parquet stores times as differences.
const duckDBLoad = `CREATE TABLE usage AS SELECT epoch_ms(at_ms) AS "time", * EXCLUDE (at_ms) FROM read_csv(%s) ORDER BY model, "time";
COPY usage TO %s (FORMAT parquet, COMPRESSION zstd, PARQUET_VERSION v2);`

// loadDuckDB makes the files, unless the folder has them.
func (b *bench) loadDuckDB(h history) (duckDB, error) {
	name := filepath.Join(b.dir, h.name())
	duck := duckDB{databasePath: name + ".duckdb", parquetPath: name + ".parquet"}
	if _, err := exec.LookPath("duckdb"); err != nil {
		return duck, errors.New("duckdb is not on PATH; conda-forge has it as duckdb-cli")
	}
	if exists(duck.databasePath) {
		return duck, nil
	}
	log.Println("loading", duck.databasePath)
	if err := atomicfile.Write(b.path("stitched.csv"), h.writeStitched); err != nil {
		return duck, err
	}
	loading := b.path("loading.duckdb")
	load := &job{args: []string{"duckdb", loading, fmt.Sprintf(duckDBLoad, sqlText(b.path("stitched.csv")), sqlText(duck.parquetPath))}}
	if err := b.race(1, load); err != nil {
		return duck, err
	}
	return duck, os.Rename(loading, duck.databasePath)
}

// writeStitched writes what each snapshot added, as CSV. In a history, every restart shows as a fall of the prompt tokens.
func (h history) writeStitched(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintln(out, "at_ms,model,prompt_tokens,generation_tokens,requests,running")
	previous := map[string]snapshot{}
	err := h.each(func(s snapshot) error {
		before, seen := previous[s.Model]
		previous[s.Model] = s
		if !seen {
			return nil
		}
		if s.Prompt < before.Prompt {
			before = snapshot{}
		}
		_, err := fmt.Fprintf(out, "%.0f,%s,%.0f,%.0f,%.0f,%.0f\n",
			s.Seconds*1000, s.Model, s.Prompt-before.Prompt, s.Generation-before.Generation, s.Requests-before.Requests, s.Running)
		return err
	})
	return errors.Join(err, out.Flush())
}

// usageJobs are [bench.usageJobs] for DuckDB. Its days are UTC's, like those of the other peers.
func (d duckDB) usageJobs(h history) (whole, daily *job) {
	groupedBy := func(columns string) *job {
		const sums = "sum(prompt_tokens) AS prompt_tokens, sum(generation_tokens) AS generation_tokens, sum(requests) AS requests"
		query := fmt.Sprintf("SELECT %s, %s FROM usage GROUP BY ALL ORDER BY ALL", columns, sums)
		return &job{args: []string{"duckdb", "-readonly", "-csv", d.databasePath, query}, check: h.truth.checkCSV}
	}
	return groupedBy("model"), groupedBy(`"time"::DATE AS day, model`)
}

func sqlText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
