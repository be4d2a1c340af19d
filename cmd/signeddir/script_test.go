package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/signeddir/signeddir/internal/testkit/fakerelay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"signeddir": main}) }

// TestScripts runs the transcripts in testdata. In each, ann.key and bob.key are
// the keys of $ANN and $BOB, and connections to $DEAD are refused.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			dead, release, err := fakerelay.Unreachable()
			if err != nil {
				return err
			}
			env.Defer(release)
			env.Setenv("DEAD", dead)
			env.Values["running"] = map[string]*exec.Cmd{}
			for _, name := range []string{"ann", "bob"} {
				key := fakerelay.Key(name)
				env.Setenv(strings.ToUpper(name), fmt.Sprintf("%x", key.Public()))
				err = errors.Join(err, os.WriteFile(env.WorkDir+"/"+name+".key", fmt.Appendf(nil, "%x\n", key.Seed()), 0o600))
			}
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": cmdExits, "start": cmdStart, "relay": cmdRelay, "await": cmdAwait, "end": cmdEnd,
			"record": cmdRecord, "liar": cmdLiar, "certificate": cmdCertificate, "fill": cmdFill, "repeat": cmdRepeat,
			"spoil": cmdSpoil, "bulky": cmdBulky,
		},
	})
}

// exits N ARGS... runs signeddir, and requires that exit status.
func cmdExits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec("signeddir", args[1:]...)
	if e, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(e.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// start NAME ARGS... runs signeddir in the background, writing NAME.out and NAME.err.
func cmdStart(ts *testscript.TestScript, _ bool, args []string) {
	cmd := exec.Command("signeddir", args[1:]...)
	out, err := os.Create(ts.MkAbs(args[0] + ".out"))
	ts.Check(err)
	defer out.Close()
	log, err := os.Create(ts.MkAbs(args[0] + ".err"))
	ts.Check(err)
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = ts.MkAbs("."), out, log
	ts.Check(cmd.Start())
	ts.Value("running").(map[string]*exec.Cmd)[args[0]] = cmd
	ts.Defer(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}

// relay NAME ARGS... starts serve on the folder NAME, and sets $NAME to its URL
// and $NAME_ADDRESS to its host and port.
func cmdRelay(ts *testscript.TestScript, _ bool, args []string) {
	cmdStart(ts, false, append([]string{args[0], "serve", "--listen", "127.0.0.1:0", "--data", args[0]}, args[1:]...))
	match := await(ts, args[0]+".err", `msg=listening url=(https?://(127\.0\.0\.1:[1-9]\d*)) `)
	ts.Setenv(args[0], match[1])
	ts.Setenv(args[0]+"_ADDRESS", match[2])
}

// await FILE REGEXP waits for a match in the lines that are written whole.
func cmdAwait(ts *testscript.TestScript, _ bool, args []string) { await(ts, args[0], args[1]) }

func await(ts *testscript.TestScript, file, pattern string) []string {
	re := regexp.MustCompile("(?m)" + pattern)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		text := ts.ReadFile(file)
		if match := re.FindStringSubmatch(text[:strings.LastIndexByte(text, '\n')+1]); match != nil {
			return match
		} else if time.Now().After(deadline) {
			ts.Fatalf("no %q in %s:\n%s", pattern, file, text)
		}
	}
}

// end NAME sends SIGTERM, and requires exit status 0. end NAME kill sends SIGKILL.
// end NAME fails waits for exit status 1.
func cmdEnd(ts *testscript.TestScript, _ bool, args []string) {
	cmd := ts.Value("running").(map[string]*exec.Cmd)[args[0]]
	if len(args) > 1 && args[1] == "fails" {
		err := cmd.Wait()
		if cmd.ProcessState.ExitCode() != 1 {
			ts.Fatalf("got %v, want exit status 1", err)
		}
		return
	}
	if len(args) > 1 {
		ts.Check(cmd.Process.Kill())
		_ = cmd.Wait()
		return
	}
	ts.Check(cmd.Process.Signal(syscall.SIGTERM))
	ts.Check(cmd.Wait())
}

func appendTo(ts *testscript.TestScript, file, text string) {
	f := fatal.Must(os.OpenFile(ts.MkAbs(file), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600))
	fatal.Must(f.WriteString(text))
	ts.Check(f.Close())
}

// record FILE AUTHOR OFFSET PAYLOAD [forged] appends a record that was signed
// OFFSET from now. PAYLOAD may have Go's escapes.
func cmdRecord(ts *testscript.TestScript, _ bool, args []string) {
	offset, err := time.ParseDuration(args[2])
	ts.Check(err)
	payload, err := strconv.Unquote(`"` + args[3] + `"`)
	ts.Check(err)
	r := wire.Sign(fakerelay.Key(args[1]), time.Now().Add(offset).Unix(), []byte(payload))
	if len(args) > 4 {
		r.Signature[40] ^= 1
	}
	line, _ := json.Marshal(r)
	appendTo(ts, args[0], string(line)+"\n")
}

// fill FILE N TEXT appends TEXT N times. It may have Go's escapes.
func cmdFill(ts *testscript.TestScript, _ bool, args []string) {
	n, err := strconv.Atoi(args[1])
	ts.Check(err)
	text, err := strconv.Unquote(`"` + args[2] + `"`)
	ts.Check(err)
	appendTo(ts, args[0], strings.Repeat(text, n))
}

// bulky FILE N SIZE appends N records of about that size, each by an author of its own.
func cmdBulky(ts *testscript.TestScript, _ bool, args []string) {
	for i := range fatal.Must(strconv.Atoi(args[1])) {
		name := fmt.Sprint("bulky ", i)
		cmdRecord(ts, false, []string{args[0], name, "-1h", name + strings.Repeat(".", fatal.Must(strconv.Atoi(args[2])))})
	}
}

// spoil FILE TEXT flips a bit of the first TEXT in FILE.
func cmdSpoil(ts *testscript.TestScript, _ bool, args []string) {
	data := []byte(ts.ReadFile(args[0]))
	data[strings.Index(string(data), args[1])] ^= 1
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data, 0o600))
}

// repeat FILE N makes FILE N times itself.
func cmdRepeat(ts *testscript.TestScript, _ bool, args []string) {
	n, err := strconv.Atoi(args[1])
	ts.Check(err)
	appendTo(ts, args[0], strings.Repeat(ts.ReadFile(args[0]), n-1))
}

// liar NAME FILE [STATUS] sets $NAME to a relay that answers every read with the
// records in FILE, and has the members of the JSON STATUS in its status. In place
// of FILE, "endless" and "silent" make it that, and "limited" has it ask for a
// pause, and then find the record too old, before it takes one. "overtaken"
// then has a newer record of Ann's. "mute" only takes subscriptions, "slow" takes 5 s
// for its status and for each answer, and "long" has 20,001 pages of one record.
func cmdLiar(ts *testscript.TestScript, _ bool, args []string) {
	r := new(fakerelay.Relay)
	switch args[1] {
	case "silent":
		r.Answer = func(wire.Request) [][]byte { return nil }
	case "mute":
		r.Answer = func(req wire.Request) [][]byte {
			if req.Type != wire.TypeSubscribe {
				return nil
			}
			return fakerelay.Holding().Answer(req)
		}
	case "slow":
		r.Edit = func(*wire.RelayStatus) { time.Sleep(5 * time.Second) }
		r.Answer = func(req wire.Request) [][]byte {
			r.Edit(nil)
			return fakerelay.Holding().Answer(req)
		}
	case "long":
		records := []wire.Record{wire.Sign(fakerelay.Key("ann"), time.Now().Unix(), nil)}
		r.Answer = func(req wire.Request) [][]byte {
			n, _ := strconv.Atoi(req.Cursor)
			return fakerelay.Say(req, wire.Reply{Type: wire.TypePage, Page: wire.Page{Records: records, Cursor: strconv.Itoa(n + 1), More: n < 20000}})
		}
	case "limited", "overtaken":
		var publishes atomic.Int64
		r.Answer = func(req wire.Request) [][]byte {
			refusals := []wire.Result{{Status: wire.RateLimited, RetryAfterSeconds: 1}, {Status: wire.BadTimestamp}}
			if req.Type != wire.TypePublish && args[1] == "overtaken" && publishes.Load() > 0 {
				return fakerelay.Holding(wire.Sign(fakerelay.Key("ann"), time.Now().Unix(), []byte("newer"))).Answer(req)
			} else if req.Type != wire.TypePublish {
				return fakerelay.Holding().Answer(req)
			}
			return fakerelay.Say(req, fakerelay.Result(append(refusals, wire.Result{Status: wire.Stored})[(publishes.Add(1)-1)%3]))
		}
	case "endless":
		r.Answer = func(req wire.Request) [][]byte {
			return fakerelay.Say(req, wire.Reply{Type: wire.TypePage, Page: wire.Page{Cursor: "again", More: true}})
		}
	default:
		var records []wire.Record
		for line := range strings.Lines(ts.ReadFile(args[1])) {
			records = append(records, wire.Record{})
			ts.Check(records[len(records)-1].UnmarshalJSON([]byte(line)))
		}
		r = fakerelay.Holding(records...)
	}
	if len(args) > 2 {
		ts.Check(json.Unmarshal([]byte(args[2]), new(wire.RelayStatus)))
		r.Edit = func(s *wire.RelayStatus) { _ = json.Unmarshal([]byte(args[2]), s) }
	}
	server := httptest.NewServer(r)
	ts.Defer(server.Close)
	ts.Setenv(args[0], server.URL)
}

// certificate NAME writes NAME.crt, self-signed for 127.0.0.1, and NAME.pem with its key.
func cmdCertificate(ts *testscript.TestScript, _ bool, args []string) {
	public, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	ts.Check(err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	ts.Check(err)
	appendTo(ts, args[0]+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})))
	appendTo(ts, args[0]+".pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})))
}
