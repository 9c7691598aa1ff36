package main

import (
	"errors"
	"fmt"
)

func (b *bench) imports() ([]row, error) {
	year, err := b.history(b.yearDays(), historyServers)
	if err != nil {
		return nil, err
	}
	decade, err := b.history(b.decadeDays(), historyServers)
	if err != nil {
		return nil, err
	}
	small := b.importJob(year)
	large := b.importJob(decade)
	python := b.script("parse", year.path)
	python.check = printed(fmt.Sprint(year.snapshots()))
	if err := errors.Join(b.raceSlow(small, python), b.raceSlow(large)); err != nil {
		return nil, err
	}
	return []row{
		{work: "importing the year", own: wall(small), rivals: []rival{{"Python, only parsing it", wall(python)}}, maxRatio: 2},
		{work: "importing ten years: memory", own: memory(large), rivals: []rival{{"one year", memory(small)}}, maxOwn: 192},
	}, nil
}
