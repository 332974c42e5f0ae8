package report

import (
	"image/color"
	"math"
	"os"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// Chart says how a table is drawn. The zero value is not drawn.
type Chart struct {
	Bars, Lines bool
	LogX, LogY  bool // For lines.
}

const (
	chartWidth  vg.Length = 620
	chartHeight vg.Length = 320
	chartMargin vg.Length = 12
)

// palette is Okabe and Ito's, which colour-blind readers can tell apart.
var palette = []color.RGBA{
	{0, 114, 178, 255}, {230, 159, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255},
	{213, 94, 0, 255}, {86, 180, 233, 255}, {0, 0, 0, 255},
}

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

func (t *Table) hasChart() bool {
	return t.Chart.Bars && len(t.Rows) > 0 || t.Chart.Lines && len(t.Rows) > 1
}

func (t *Table) saveChart(path string) error {
	p, legend := t.newPlot(), plot.NewLegend()
	legend.TextStyle.Font, legend.Top, legend.Left, legend.Padding = sans(11), true, true, 5
	add := t.addLines
	if t.Chart.Bars {
		add = t.addBars
	}
	if err := add(p, &legend); err != nil {
		return err
	}
	t.scaleY(p)

	// The legend has a strip of its own, where it can hide no data. It is
	// generous, since a viewer may substitute a wider font.
	svg := vgsvg.New(chartWidth, chartHeight)
	whole := draw.New(svg)
	whole.SetColor(color.White)
	whole.Fill(whole.Path())
	strip := min(1.2*legend.Rectangle(whole).Size().X+2*chartMargin, chartWidth/3)
	p.Draw(draw.Crop(whole, chartMargin, -strip-chartMargin, chartMargin, -chartMargin))
	legend.Draw(draw.Crop(whole, chartWidth-strip+chartMargin/2, 0, 0, -4*chartMargin))

	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := svg.WriteTo(file); err != nil {
		return err
	}
	return file.Close()
}

func (t *Table) newPlot() *plot.Plot {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = t.Title, t.RowName, t.Unit
	if t.Better != "" {
		p.Title.Text += " (" + string(t.Better) + " is better)"
	}
	p.Title.TextStyle.Font, p.Title.Padding = sans(13), 10
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font, axis.Label.Padding = sans(11), sans(10), 6
	}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, color.Gray{Y: 225}
	p.Add(grid)
	return p
}

// A series is one server's medians, and the distances to their quartiles.
type series struct {
	plotter.XYs
	plotter.YErrors
}

func (t *Table) series(server string) (s series) {
	for _, row := range t.Rows {
		if cell := row.Cells[server]; cell != nil {
			s.XYs = append(s.XYs, plotter.XY{X: row.X, Y: cell.Median})
			s.YErrors = append(s.YErrors, struct{ Low, High float64 }{cell.Median - cell.Low, cell.High - cell.Median})
		}
	}
	return s
}

func (t *Table) addLines(p *plot.Plot, legend *plot.Legend) error {
	for i, server := range t.Servers {
		s, ink := t.series(server), palette[i%len(palette)]
		line, points, err := plotter.NewLinePoints(s)
		if err != nil {
			return err
		}
		quartiles, err := plotter.NewYErrorBars(s)
		if err != nil {
			return err
		}
		line.Color, line.Width = ink, 1.8
		points.Color, points.Shape, points.Radius = ink, plotutil.Shape(i), 3.2
		quartiles.Color, quartiles.Width, quartiles.CapWidth = ink, 0.6, 4
		p.Add(quartiles, line, points)
		legend.Add(server, line, points)
	}
	var ticks plot.ConstantTicks
	for _, row := range t.Rows {
		ticks = append(ticks, plot.Tick{Value: row.X, Label: row.Label})
	}
	p.X.Tick.Marker = ticks
	if t.Chart.LogX {
		p.X.Scale = plot.LogScale{}
	}
	return nil
}

func (t *Table) addBars(p *plot.Plot, legend *plot.Legend) error {
	width := min(30, 0.45*chartWidth/vg.Length(len(t.Rows)*len(t.Servers)))
	labels := make([]string, len(t.Rows))
	for i, server := range t.Servers {
		medians := make(plotter.Values, len(t.Rows))
		for r, row := range t.Rows {
			labels[r] = row.Label
			if row.Cells[server] != nil {
				medians[r] = row.Cells[server].Median
			}
		}
		bars, err := plotter.NewBarChart(medians, width)
		if err != nil {
			return err
		}
		bars.Color, bars.LineStyle.Width = palette[i%len(palette)], 0
		bars.Offset = width * (vg.Length(i) - vg.Length(len(t.Servers)-1)/2)
		p.Add(bars)
		legend.Add(server, bars)
	}
	p.NominalX(labels...)
	p.X.Min, p.X.Max = -0.5, float64(len(labels))-0.5
	return nil
}

// scaleY starts a linear axis at zero, so that heights can be compared by eye.
func (t *Table) scaleY(p *plot.Plot) {
	var marker plot.Ticker = plot.DefaultTicks{}
	if t.Chart.LogY && p.Y.Min > 0 {
		p.Y.Scale, marker = plot.LogScale{}, plot.LogTicks{Prec: -1}
		p.Y.Min = math.Pow(10, math.Floor(math.Log10(p.Y.Min)))
		p.Y.Max = math.Pow(10, math.Floor(math.Log10(p.Y.Max))+1)
	} else {
		p.Y.Min, p.Y.Max = 0, p.Y.Max*1.05
	}
	p.Y.Tick.Marker = plot.TickerFunc(func(low, high float64) []plot.Tick {
		ticks := marker.Ticks(low, high)
		for i, tick := range ticks {
			if !tick.IsMinor() {
				ticks[i].Label = Short(tick.Value) + "\u00a0\u00a0"
			}
		}
		return ticks
	})
}

// Short writes a round number without trailing zeros, as in 0.5, 20k or 4M.
func Short(v float64) string {
	switch {
	case v >= 1e6:
		return Short(v/1e6) + "M"
	case v >= 1e3:
		return Short(v/1e3) + "k"
	}
	return strconv.FormatFloat(v, 'g', 6, 64)
}
