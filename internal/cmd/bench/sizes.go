package main

import (
	"errors"
	"os"

	"github.com/tokrec/tokrec/internal/testutil/peers"
)

func perSnapshot(bytes int64, h history) figure {
	return figure{float64(bytes) / float64(h.snapshots()), "B"}
}

func fileSize(path string) (int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (b *bench) importedSize() ([]row, error) {
	year, db, err := b.ledger(b.yearDays(), historyServers)
	if err != nil {
		return nil, err
	}
	duck, err := b.loadDuckDB(year)
	if err != nil {
		return nil, err
	}
	ownBytes, ownErr := fileSize(db)
	parquetBytes, parquetErr := fileSize(duck.parquetPath)
	duckBytes, duckErr := fileSize(duck.databasePath)
	if err := errors.Join(ownErr, parquetErr, duckErr); err != nil {
		return nil, err
	}
	rivals := []rival{{"Parquet with zstd", perSnapshot(parquetBytes, year)}, {"DuckDB", perSnapshot(duckBytes, year)}}
	for _, peer := range rivalPeers() {
		dir, err := b.loadedPeer(peer, year)
		if err != nil {
			return nil, err
		}
		bytes, err := peers.StoredBytes(dir)
		if err != nil {
			return nil, err
		}
		rivals = append(rivals, rival{peer.Title(), perSnapshot(bytes, year)})
	}
	return []row{{work: "the year's file after import, per snapshot", own: perSnapshot(ownBytes, year), rivals: rivals, maxOwn: 6.1}}, nil
}
