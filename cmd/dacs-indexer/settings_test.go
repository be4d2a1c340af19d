package main

import (
	"bufio"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

func manual() string { return string(fatal.Must(os.ReadFile("../../docs/dacs-indexer.md"))) }

// A trial runs the command as a process, against a chain with one deal.
type trial struct {
	*testing.T
	env      []string
	chain    *fake.Node
	job      fake.Job
	refs     fake.Refs
	rpc, dir string
	onRead   func()
}

func newTrial(t *testing.T, env ...string) *trial {
	x := &trial{T: t, env: env, chain: new(fake.Node), dir: t.TempDir(), job: fake.Job{ID: "job", Buyer: fake.NewAgent("buyer"), Seller: fake.NewAgent("seller")}}
	x.refs = x.chain.AnchorDeal(x.job)
	x.chain.Pad(10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && x.onRead != nil {
			x.onRead()
		}
		x.chain.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	x.rpc = server.URL
	return x
}

// run returns all that the command prints. One that serves is left running once it
// has made a pass. The flags that name the node, the data and the address are
// added where the command has them, unless they are given or named in without.
func (x *trial) run(without string, args ...string) (output string) {
	command, _, _ := rootCommand().Find(args)
	for name, value := range map[string]string{"rpc": x.rpc, "data": x.dir, "listen": "127.0.0.1:0"} {
		if command.Flags().Lookup(name) != nil && name != without && !slices.Contains(args, "--"+name) {
			args = append(args, "--"+name, value)
		}
	}
	cmd := exec.CommandContext(x.Context(), "dacs-indexer", args...)
	inherited := slices.DeleteFunc(os.Environ(), variable.MatchString)
	cmd.Env = slices.Concat(inherited, []string{"TMPDIR=" + x.TempDir()}, x.env)
	lines := bufio.NewScanner(fatal.Must(cmd.StdoutPipe()))
	cmd.Stderr = cmd.Stdout
	fatal.If(x, cmd.Start())
	x.Cleanup(func() { _ = cmd.Wait() }) // The test's context has ended it by then.
	for !serving.MatchString(output) && lines.Scan() {
		output += lines.Text() + "\n"
	}
	return output
}

var (
	variable = regexp.MustCompile(`\b(?:DACS|DEMOS)_[A-Z_]+`)
	serving  = regexp.MustCompile(`pass complete|pass failed|Serving at`)
)

func (x *trial) find(pattern, output string) string {
	x.Helper()
	m := regexp.MustCompile(pattern).FindStringSubmatch(output)
	if m == nil {
		x.Fatalf("no match for %s in:\n%s", pattern, output)
	}
	return m[len(m)-1]
}

// ask returns the status of an answer, which it decodes into to.
func ask(method, url string, to any, header ...string) int {
	req := fatal.Must(http.NewRequest(method, url, nil))
	if header != nil {
		req.Header.Set(header[0], header[1])
	}
	res := fatal.Must(http.DefaultClient.Do(req))
	defer res.Body.Close()
	fatal.Must(0, json.NewDecoder(res.Body).Decode(to))
	return res.StatusCode
}

// Each variable's value is measured from outside the process, once as it is set
// here and once at its default. measure is told which value to expect.
var variables = map[string]struct {
	value    string
	commands string
	measure  func(x *trial, command, expected string) any
}{
	"DACS_SCAN_MAX_TXS": {"7", "index", func(x *trial, command, expected string) any {
		x.chain.Pad(fatal.Must(strconv.Atoi(expected)))
		return x.find(`scanned to transaction (\d+)`, x.run("", command))
	}},
	"DACS_SCAN_FINALITY_DEPTH": {"5", "index serve", func(x *trial, command, _ string) any {
		return x.chain.Tip() - fatal.Must(strconv.ParseInt(x.find(`(?:to transaction |scannedTo=)(\d+)`, x.run("", command)), 10, 64))
	}},
	"DACS_SCAN_REPLAY_DEPTH": {"6", "index serve", func(x *trial, command, _ string) any {
		x.run("", "index")
		x.chain.Pad(1)
		return fatal.Must(strconv.Atoi(x.find(`transactions[ =](\d+)`, x.run("", command)))) - 1
	}},
	"DACS_SCAN_PARALLEL": {"3", "index", func(x *trial, command, expected string) any {
		for i := range 100 {
			x.chain.Mention(fake.Locator(fmt.Sprint(i)))
		}
		// Reads are held until as many have come as should, and then a moment longer.
		var held atomic.Int64
		release := make(chan struct{})
		open := sync.OnceFunc(func() { close(release) })
		defer time.AfterFunc(time.Minute, open).Stop()
		x.onRead = func() {
			select {
			case <-release:
			default:
				if fmt.Sprint(held.Add(1)) == expected {
					time.AfterFunc(200*time.Millisecond, open)
				}
				<-release
			}
		}
		x.run("", command)
		return held.Load()
	}},
	"DACS_INDEX_INTERVAL_SECONDS": {"7000", "serve", func(x *trial, command, _ string) any {
		var status struct {
			GeneratedAt, CursorStallThresholdSeconds int64
			Health                                   struct{ NextPassAt int64 }
		}
		ask("GET", x.find(`url=(\S+)`, x.run("", command))+"/api/dacs/status", &status)
		seconds := status.CursorStallThresholdSeconds / 2
		if from := status.Health.NextPassAt - 1000*seconds; from < status.GeneratedAt || from > time.Now().UnixMilli() {
			x.Errorf("the next pass is not %d seconds after the last: %+v", seconds, status)
		}
		return seconds
	}},
	"DACS_ADMIN_TOKEN": {"secret", "serve demo", func(x *trial, command, _ string) any {
		url := x.find(`http://[\d.:]+`, x.run("", command)) + "/api/dacs/reindex"
		try := func(authorization string) int { return ask("POST", url, new(any), "Authorization", authorization) }
		got := fmt.Sprint(try("Bearer secret"), try("bearer secret"), try("Bearer secre"), try("Bearer secrets"), try("Basic secret"), try(""))
		return strings.NewReplacer("200 200 401 401 401 401", "secret", "503 503 503 503 503 503", "").Replace(got)
	}},
	"DACS_TRUST_PROXY": {"1", "serve demo", func(x *trial, command, _ string) any {
		url, status := x.find(`http://[\d.:]+`, x.run("", command))+"/api/dacs/register", 0
		for i := range 11 {
			status = ask("POST", url, new(any), "X-Forwarded-For", fmt.Sprint("192.0.2.", i))
		}
		return map[int]string{400: "1", 429: "0"}[status]
	}},
}

// standIns are the variables that TestEveryFlag covers, by flag.
var standIns = map[string]string{"rpc": "DEMOS_RPC", "data": "DACS_DIRECTORY_DATA"}

func TestEveryVariable(t *testing.T) {
	var source string
	for _, dir := range []string{".", "../../impl/dacs", "../../internal/dacs/*"} {
		for _, path := range fatal.Must(filepath.Glob(dir + "/*.go")) {
			if !strings.HasSuffix(path, "_test.go") {
				source += string(fatal.Must(os.ReadFile(path)))
			}
		}
	}
	help, table := rootCommand().Long, regexp.MustCompile(`(?s)## Environment.*?\n## `).FindString(manual())
	tested := slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(variables)), maps.Values(standIns))))
	for where, text := range map[string]string{"the source": source, "the help": help, "the manual": table} {
		if named := slices.Compact(slices.Sorted(slices.Values(variable.FindAllString(text, -1)))); !slices.Equal(named, tested) {
			t.Errorf("%s names %v, and the tests cover %v", where, named, tested)
		}
	}

	for name, v := range variables {
		documented := regexp.MustCompile("`" + name + "` \\| *(\\d*) *\\|").FindStringSubmatch(table)[1]
		if shown := regexp.MustCompile(name + ` +(\d*)`).FindStringSubmatch(help)[1]; shown != documented {
			t.Errorf("%s: the help gives the default %q, and the manual %q", name, shown, documented)
		}
		for command := range strings.FieldsSeq(v.commands) {
			for want, env := range map[string][]string{documented: nil, v.value: {name + "=" + v.value}} {
				t.Run(command+"/"+name+"="+want, func(t *testing.T) {
					if got := fmt.Sprint(v.measure(newTrial(t, env...), command, want)); got != want {
						t.Errorf("with the environment %q, it behaves as with %q", env, got)
					}
				})
			}
		}
	}
}

// work returns arguments with which a command succeeds, and what it then prints.
func (x *trial) work(command string) (args []string, success string) {
	switch command {
	case "import":
		path := filepath.Join(x.TempDir(), "directory.sqlite")
		db := fatal.Must(sql.Open("sqlite", path))
		defer db.Close()
		fatal.Must(db.Exec(`CREATE TABLE kv_state (key, value_json); INSERT INTO kv_state VALUES ('scan-state', ?), ('registrations', ?)`,
			`{"schemaVersion":9,"lastSeenTxId":7,"listings":{"a":1,"b":1,"c":1}}`, `[1,2]`))
		return []string{command, path}, "imported schema 9 at transaction 7: artifacts 0, sellers 0, registrations 0, ill-typed entries dropped 5"
	case "resolve":
		return []string{command, x.job.Buyer.Owner, x.job.AgreementName()}, "present " + x.refs.Agreement
	case "verify":
		x.run("", "index")
		return []string{command, " " + x.refs.BuyerCopy + "\n"}, `(?s)copies read now.*\nverified`
	case "unregister":
		x.run("", "index", "--registrations", x.registrations(x.job.Buyer))
		return []string{command, x.job.Buyer.Owner, x.job.Buyer.Claim + " "}, `removed: 1\n$`
	}
	return []string{command}, `sellers[ =]1\b|Serving at`
}

func (x *trial) registrations(agents ...fake.Agent) (path string) {
	var all []any
	for _, a := range agents {
		all = append(all, a.Registration())
	}
	path = filepath.Join(x.TempDir(), "registrations.json")
	fatal.Must(0, os.WriteFile(path, fatal.Must(json.Marshal(all)), 0o600))
	return path
}

// standsIn checks a flag and its variable, and that the flag wins over a decoy.
func (x *trial) standsIn(command, flag, value, decoy string) {
	args, success := x.work(command)
	x.env = []string{standIns[flag] + "=" + decoy}
	x.find(success, x.run("", args...))

	x.env = []string{standIns[flag] + "=" + value}
	args, success = x.work(command)
	if command == "import" {
		success = "imported already"
	}
	x.find(success, x.run(flag, args...))
}

// Each runs for every command that has the flag.
var flagEffects = map[string]func(x *trial, command string){
	"rpc": func(x *trial, command string) {
		decoy := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { x.Error("the variable won over the flag") }))
		defer decoy.Close()
		x.standsIn(command, "rpc", x.rpc, decoy.URL)
	},
	"data": func(x *trial, command string) {
		decoy := x.TempDir()
		x.standsIn(command, "data", x.dir, decoy)
		if _, err := os.Stat(filepath.Join(x.dir, "index.sqlite")); err != nil || len(fatal.Must(os.ReadDir(decoy))) > 0 {
			x.Errorf("the index is not where the flag says: %v", err)
		}
	},
	"listen": func(x *trial, command string) {
		taken := strings.TrimPrefix(x.rpc, "http://")
		x.find("cannot listen on "+taken, x.run("", command, "--listen", taken))
	},
	"registrations": func(x *trial, command string) {
		x.find(`(?s)entry 2: it has no ownerSignature.*sellers[ =]3\b`, x.run("", command, "--registrations", x.registrations(x.job.Buyer, fake.NewAgent("third"))))
	},
	"once": func(x *trial, command string) {
		if output := x.run("", command, "--once"); serving.MatchString(output) || !strings.Contains(output, "verified") {
			x.Errorf("it printed:\n%s", output)
		}
	},
	"unlisted": func(x *trial, command string) {
		x.run("", "index", "--registrations", x.registrations(x.job.Buyer, x.job.Seller, fake.NewAgent("third")))
		x.find("not both", x.run("", command, "--unlisted", x.job.Seller.Claim))
		x.find(`removed: 2\n$`, x.run("", command, "--unlisted"))
		x.find(`removed: 1\n$`, x.run("", command, x.job.Seller.Claim))
	},
}

func TestEveryFlag(t *testing.T) {
	for _, command := range rootCommand().Commands() {
		row := regexp.MustCompile("(?m)^\\| `" + command.Name() + " .*$").FindString(manual())
		command.Flags().VisitAll(func(f *pflag.Flag) {
			documented := regexp.MustCompile(`--` + f.Name + `\b(?: ([\d.:]+))?`).FindStringSubmatch(row)
			if documented == nil || documented[1] != strings.TrimSuffix(f.DefValue, "false") || flagEffects[f.Name] == nil {
				t.Fatalf("%s --%s, with the default %q, needs a test of its effect and a place in the manual, which has %q", command.Name(), f.Name, f.DefValue, documented)
			}
			t.Run(command.Name()+"/"+f.Name, func(t *testing.T) { flagEffects[f.Name](newTrial(t), command.Name()) })
		})
	}
}
