package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// destinations says where a report goes besides the table. Empty ones are left out.
type destinations struct {
	json     string // "-" prints JSON in place of the table
	markdown string
	charts   string // a directory
}

// print writes the table, or the JSON that takes its place.
func (d destinations) print(rep report, out io.Writer) error {
	if d.json != "-" {
		return writeTable(rep, out)
	}
	return json.NewEncoder(out).Encode(rep)
}

// save writes the files.
func (d destinations) save(rep report) (err error) {
	if d.json != "" && d.json != "-" {
		encoded, failure := json.MarshalIndent(rep, "", "  ")
		if err = failure; err == nil {
			err = os.WriteFile(d.json, append(encoded, '\n'), 0o644)
		}
	}
	if d.markdown != "" {
		err = errors.Join(err, os.WriteFile(d.markdown, []byte(markdown(rep)), 0o644))
	}
	if d.charts != "" {
		err = errors.Join(err, writeCharts(rep, d.charts))
	}
	return err
}

// loadReports merges saved reports, a later one's cells replacing an earlier one's, and judges the result.
func loadReports(paths []string) (merged report, err error) {
	cells := map[string][]cellResult{}
	for i, path := range paths {
		rep, err := loadReport(path)
		if err != nil {
			return merged, fmt.Errorf("%s: %w", path, err)
		}
		if i > 0 && (rep.Platform != merged.Platform || rep.Servers != merged.Servers) {
			return merged, fmt.Errorf("%s was measured on another machine or other servers than %s", path, paths[0])
		}
		merged = report{Platform: rep.Platform, Servers: rep.Servers, Versions: rep.Versions}
		for _, s := range rep.Suites {
			for _, c := range s.Cells {
				if at := slices.IndexFunc(cells[s.Name], func(old cellResult) bool { return old.cell == c.cell }); at >= 0 {
					cells[s.Name][at] = c
				} else {
					cells[s.Name] = append(cells[s.Name], c)
				}
			}
		}
	}
	for _, s := range suites {
		if result := (suiteResult{Name: s.name, Cells: cells[s.name]}); len(result.Cells) > 0 {
			result.Verdicts = s.judge(result)
			merged.Suites = append(merged.Suites, result)
		}
	}
	return merged, nil
}

func loadReport(path string) (rep report, err error) {
	encoded, err := os.ReadFile(path)
	if err != nil {
		return rep, err
	}
	if err := json.Unmarshal(encoded, &rep); err != nil {
		return rep, err
	}
	if rep.Platform == "" {
		return rep, errors.New("not a report written by --json")
	}
	for _, s := range rep.Suites {
		if _, err := find(suites, s.Name); err != nil {
			return rep, fmt.Errorf("suite %w", err)
		}
	}
	return rep, nil
}
