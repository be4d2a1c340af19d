package main

import (
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/signeddir/signeddir/internal/testkit/fakerelay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/wire"
)

func TestGetSendsATerminalNoControlCharacters(t *testing.T) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		need.Missing(t, "a pseudo-terminal: %v", err)
	}
	defer screen.Close()
	number, _ := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	_ = unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	fatal.If(t, err)

	record := wire.Sign(fakerelay.Key("a"), time.Now().Unix(), []byte("é\tone\r\n\x1b]52;c;x\a\u009b\x9b\u202e\rtwo"))
	relay := httptest.NewServer(fakerelay.Holding(record))
	defer relay.Close()
	get := exec.Command("signeddir", "get", "--relay", relay.URL, record.Author.String())
	get.Stdout = terminal
	err = get.Run()
	_ = terminal.Close()
	shown, _ := io.ReadAll(screen) // It ends with an error once the other side is closed.
	if want := "é\tone\r\n" + `\x1b]52;c;x\a\u009b\x9b\u202e\rtwo` + "\r\n"; err != nil || string(shown) != want {
		t.Errorf("got %q, %v; want %q", shown, err, want)
	}
}
