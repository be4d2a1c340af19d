package display

import (
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
)

// A Progress is a reader that can show on a terminal how much of it was read.
// It shows nothing elsewhere, and nothing for a job that ends within a moment.
// One goroutine may read while another calls the other methods.
type Progress struct {
	input *os.File
	read  atomic.Int64
	began time.Time
	bar   *progressbar.ProgressBar // nil without a terminal
	drawn bool
}

// NewProgress returns a reader of input that draws on terminal, if it is one.
func NewProgress(input, terminal *os.File, label string) *Progress {
	p := &Progress{input: input, began: time.Now()}
	if Width(terminal) > 0 {
		p.drawOn(terminal, label)
	}
	return p
}

func (p *Progress) drawOn(terminal io.Writer, label string) {
	size := int64(-1) // A pipe gets a spinner.
	if info, err := p.input.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		size = info.Size()
	}
	p.bar = progressbar.NewOptions64(size, progressbar.OptionSetWriter(terminal),
		progressbar.OptionSetDescription(label), progressbar.OptionShowBytes(true), progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(20), progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())
	p.bar.StartWithoutRender() // Its rate counts from now, and not from the first Draw.
}

// Read implements [io.Reader].
func (p *Progress) Read(buf []byte) (int, error) {
	n, err := p.input.Read(buf)
	p.read.Add(int64(n))
	return n, err
}

// Draw brings the bar up to date.
func (p *Progress) Draw() {
	if p.bar != nil && time.Since(p.began) >= 300*time.Millisecond {
		p.drawn = true
		_ = p.bar.Set64(p.read.Load())
	}
}

// Clear takes the bar off its line until the next Draw.
func (p *Progress) Clear() {
	if p.drawn {
		_ = p.bar.Clear()
	}
}
