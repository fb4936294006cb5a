// Command api fails if a program written against muster's released API could break. Run it in this directory.
//
//	go run .             # compare, and print what has been added
//	go run . -write      # at a release: compare, then add the additions to released.txt
//	go run . -list DIR   # print the API of the checkout in DIR
//
// released.txt has one line for each thing that a program may rely on, so the API is compatible as long as every line
// still holds. A line that was ever committed to the file counts, so deleting it hides no break.
package main

import (
	"errors"
	"flag"
	"fmt"
	"go/types"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

const releasedFile = "released.txt"

func main() {
	write := flag.Bool("write", false, "add the additions to "+releasedFile)
	checkout := flag.String("list", "", "print the API of the checkout in this directory")
	flag.Parse()
	log.SetFlags(0)
	if *checkout != "" {
		fmt.Print(text(load(*checkout)))
	} else if err := check(".", load("../.."), *write); err != nil {
		log.Fatal(err)
	}
}

func text(lines []string) string { return strings.Join(lines, "\n") + "\n" }

// load returns the listing of every package in the checkout that another module can import.
func load(checkout string) []string {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes, Dir: checkout}, "./...")
	if err != nil {
		log.Fatal(err)
	}
	if packages.PrintErrors(loaded) > 0 {
		log.Fatal("the packages do not build")
	}
	var public []*types.Package
	for _, p := range loaded {
		if p.Name != "main" && p.Types.Scope().Len() > 0 && !isInternal(p.Types) && !strings.HasPrefix(p.PkgPath, module+"examples/") {
			public = append(public, p.Types)
		}
	}
	return list(public)
}

// check compares the present listing with the one in dir.
func check(dir string, present []string, write bool) error {
	released, err := releasedLines(dir)
	if err != nil {
		return err
	}
	if lost := broken(released, present); len(lost) > 0 {
		return errors.New("released programs could break, since these no longer hold:\n" + strings.Join(lost, "\n"))
	}
	for _, line := range present {
		if _, found := slices.BinarySearch(released, line); !found {
			fmt.Println("added:", line)
		}
	}
	if !write {
		return nil
	}
	return os.WriteFile(filepath.Join(dir, releasedFile), []byte(text(sorted(append(released, present...)))), 0o644)
}

// releasedLines returns the lines of the file and, in a git checkout, those of its earlier versions.
func releasedLines(dir string) ([]string, error) {
	data, err := os.ReadFile(filepath.Join(dir, releasedFile))
	if err != nil {
		return nil, err
	}
	history, err := exec.Command("git", "-C", dir, "log", "--format=", "--patch", "--no-color", "--", releasedFile).Output()
	if err != nil {
		log.Printf("the history of %s is not checked: git log: %v", releasedFile, err)
	}
	var lines []string
	for line := range strings.Lines(string(data) + "\n" + string(history)) {
		if line = strings.TrimSpace(strings.TrimPrefix(line, "+")); strings.HasPrefix(line, "pkg ") {
			lines = append(lines, line)
		}
	}
	if len(lines) == 0 {
		return nil, errors.New(releasedFile + " is empty")
	}
	return sorted(lines), nil
}

// broken returns the released lines that no longer hold.
func broken(released, present []string) []string {
	return slices.DeleteFunc(slices.Clone(released), func(line string) bool {
		// A method of a value is also one of its pointer.
		return slices.Contains(present, line) || slices.Contains(present, strings.Replace(line, ", method (*", ", method (", 1))
	})
}

func sorted(lines []string) []string {
	slices.Sort(lines)
	return slices.Compact(lines)
}
