package study

import (
	"context"
	"errors"
	"strconv"

	"github.com/quiver-cache/quiver/bench/internal/report"
	"github.com/quiver-cache/quiver/bench/internal/server"
	"github.com/quiver-cache/quiver/bench/internal/workload"
)

// DensityOptions size the measurements of memory. A zero MiB or Collections leaves its table out.
type DensityOptions struct {
	MiB         int
	ValueSizes  []int
	Collections int
}

// MeasureDensity measures resident memory per item, and per element of a collection.
func (lab *Lab) MeasureDensity(ctx context.Context) (tables []*report.Table, err error) {
	if lab.Density.MiB > 0 {
		t, err := lab.itemDensity(ctx)
		if err != nil {
			return nil, err
		}
		tables = append(tables, t)
	}
	if lab.Density.Collections > 0 {
		t, err := lab.elementDensity(ctx)
		if err != nil {
			return tables, err
		}
		tables = append(tables, t)
	}
	return tables, nil
}

func (lab *Lab) itemDensity(ctx context.Context) (*report.Table, error) {
	if err := lab.require("{memory}"); err != nil {
		return nil, err
	}
	t := newTable(lab.Servers, report.Table{
		Name: "density", Title: "Memory per item by value size", Unit: "bytes of RSS per item", RowName: "value bytes",
		Better: report.Lower, Chart: report.Chart{Bars: true},
	})
	for _, size := range lab.Density.ValueSizes {
		// The keys and values alone exceed the cache, so any server ends up full.
		items := workload.Items{Count: lab.Density.MiB << 20 / (workload.KeyBytes + size) * 9 / 8, Sizes: workload.Size(size)}
		for _, c := range lab.Servers {
			lab.stepf("%s, %d-byte values", c.Name, size)
			err := lab.withServer(ctx, c, server.Settings{MiB: lab.Density.MiB}, func(p *server.Process) error {
				bytes, err := bytesPerItem(ctx, p, items)
				if err == nil {
					t.Add(strconv.Itoa(size), float64(size), c.Name, bytes)
				}
				return err
			})
			if err != nil {
				return nil, err
			}
		}
	}
	t.Notef("The whole RSS of an overfilled %d MiB cache, over the items still readable. Keys have %d bytes.", lab.Density.MiB, workload.KeyBytes)
	return t, nil
}

func bytesPerItem(ctx context.Context, p *server.Process, items workload.Items) (float64, error) {
	const sampleKeys = 200_000
	if _, err := p.Send(ctx, items.Store()); err != nil {
		return 0, err
	}
	sample, err := p.Send(ctx, items.Sample(1+items.Count/sampleKeys))
	if err != nil {
		return 0, err
	}
	if sample.Hits == 0 {
		return 0, errors.New("the server kept none of the items")
	}
	held := float64(items.Count) * float64(sample.Hits) / float64(sample.Hits+sample.Misses)
	rss, err := p.RSS()
	return rss / held, err
}

func (lab *Lab) elementDensity(ctx context.Context) (*report.Table, error) {
	t := &report.Table{
		Name: "elements", Title: "Memory per collection element", Unit: "bytes of RSS per element", RowName: "collection",
		Better: report.Lower, Chart: report.Chart{Bars: true},
	}
	count := lab.Density.Collections
	t.Notef("The rise in RSS over %d collections of %d elements of %d bytes. Map fields have 8 bytes.",
		count, workload.CollectionElements, workload.ElementBytes)
	able, err := lab.serversWith(ctx, workload.Btrees, t)
	if err != nil {
		return nil, err
	}
	for _, kind := range workload.Collections {
		for _, c := range able {
			lab.stepf("%s, %s", c.Name, kind.Name)
			err := lab.withServer(ctx, c, server.Settings{MiB: max(1024, count)}, func(p *server.Process) error {
				bytes, err := bytesPerElement(ctx, p, kind, count)
				if err == nil {
					t.Add(kind.Name, 0, c.Name, bytes)
				}
				return err
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return t, nil
}

func bytesPerElement(ctx context.Context, p *server.Process, kind workload.Collection, count int) (float64, error) {
	before, err := p.RSS()
	if err != nil {
		return 0, err
	}
	for _, source := range []workload.Source{kind.Store(count), workload.CheckCollections(count)} {
		if _, err := p.Send(ctx, source); err != nil {
			return 0, err
		}
	}
	after, err := p.RSS()
	return (after - before) / float64(count*workload.CollectionElements), err
}
