package dev

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
)

func loadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "load IMAGE.tar...",
		Short: "Load OCI or docker archives into every node; - is standard input",
		Args:  cobra.MinimumNArgs(1),
		RunE: onCluster(func(c *cluster, paths []string) error {
			for _, path := range paths {
				if err := c.load(context.Background(), path, os.Stdout); err != nil {
					return err
				}
			}
			return nil
		}),
	}
}

func (c *cluster) load(ctx context.Context, path string, report io.Writer) error {
	archive, err := c.openArchive(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	for _, n := range c.nodes() {
		if _, err := archive.Seek(0, io.SeekStart); err != nil {
			return err
		}
		if err := n.run(ctx, archive, report, "ctr", "--namespace", "k8s.io", "images", "import", "--local", "-"); err != nil {
			return fmt.Errorf("cannot load %s into %s; is it an archive like those of 'docker save'? %w", path, n.name(), err)
		}
	}
	return nil
}

// openArchive returns a file that can be read once for each node.
func (c *cluster) openArchive(path string) (*os.File, error) {
	source := os.Stdin
	if path != "-" {
		var err error
		if source, err = os.Open(path); err != nil {
			return nil, err
		}
	}
	if info, err := source.Stat(); err == nil && info.Mode().IsRegular() {
		return source, nil
	}
	defer source.Close()
	spool, err := os.CreateTemp(c.dir, "archive")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(spool.Name())
	if _, err := io.Copy(spool, source); err != nil {
		_ = spool.Close()
		return nil, err
	}
	return spool, nil
}
