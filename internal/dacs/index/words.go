package index

import (
	"database/sql"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/RoaringBitmap/roaring/v2"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// fullText is SQLite's full-text index of the listings on sale. It lives in
// memory, is made at the first search, and follows each later catalog by the
// listings that differ.
type fullText struct {
	mu sync.Mutex // guards all below
	db *sql.DB

	rows    map[entry]int64
	lastRow int64

	generation int64
	places     map[int64]uint32 // of each row, on the shelf of that generation
	// common has the listings of each word that many have, since finding those
	// takes time in proportion. It is emptied when it outgrows maxCommonBytes.
	common      map[string]*roaring.Bitmap
	commonBytes uint64
}

const maxCommonBytes = 16 << 20

// entry is all that a listing's words depend on.
type entry struct{ locator, hash, sellerName string }

func (f *fullText) close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.db == nil {
		return nil
	}
	return f.db.Close()
}

// find returns, for each word, the places on the shelf of the listings that have
// a word beginning with it. The caller must not change them.
func (f *fullText) find(c *Catalog, words []string) (sets []*roaring.Bitmap, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.places == nil || f.generation != c.generation {
		if err := f.follow(c); err != nil {
			// What the table holds is now unknown, so the next search starts anew.
			f.rows, f.places = nil, nil
			return nil, err
		}
	}
	for _, word := range words {
		set := f.common[word]
		if set == nil {
			if set, err = f.match(word); err != nil {
				return nil, err
			}
		}
		sets = append(sets, set)
	}
	return sets, nil
}

func (f *fullText) match(word string) (*roaring.Bitmap, error) {
	// Words hold no quotes, so these are plain terms.
	terms := `"` + singular(word) + `"*`
	if len(word) >= 8 {
		terms += ` OR "` + idMark + word + `"*`
	}
	var rows string
	if err := f.db.QueryRow(`SELECT coalesce(group_concat(rowid, ' '), '') FROM words WHERE words MATCH ?`, terms).Scan(&rows); err != nil {
		return nil, err
	}
	var places []uint32
	for digits := range strings.FieldsSeq(rows) {
		row, _ := strconv.ParseInt(digits, 10, 64)
		places = append(places, f.places[row])
	}
	slices.Sort(places)
	set := roaring.BitmapOf(places...)
	if len(places) >= 32 {
		set.RunOptimize()
		if f.commonBytes += set.GetSizeInBytes() + 256; f.commonBytes > maxCommonBytes {
			f.common, f.commonBytes = map[string]*roaring.Bitmap{}, 0
		}
		f.common[word] = set
	}
	return set, nil
}

// follow makes the index hold exactly the listings on a catalog's shelf.
func (f *fullText) follow(c *Catalog) (err error) {
	if f.db == nil {
		if f.db, err = sql.Open("sqlite", ":memory:"); err != nil {
			return err
		}
		f.db.SetMaxOpenConns(1) // each connection would have a database of its own
	}
	if f.rows == nil {
		// The words are split and folded here, so the tokenizer only looks for spaces.
		if _, err := f.db.Exec(`DROP TABLE IF EXISTS words;
			CREATE VIRTUAL TABLE words USING fts5(text, content='', contentless_delete=1, detail=none, tokenize="ascii tokenchars '` + idMark + `'")`); err != nil {
			return err
		}
	}
	gone, listings := f.rows, c.shelf().listings
	f.rows, f.places = make(map[entry]int64, len(listings)), make(map[int64]uint32, len(listings))
	f.generation, f.common, f.commonBytes = c.generation, map[string]*roaring.Bitmap{}, 0
	return view(uninterrupted, f.db, func(t *txn) {
		for place, l := range listings {
			e := entry{l.Anchor.Locator, l.ContentHash, l.Seller.DisplayName}
			row, known := gone[e]
			if !known {
				f.lastRow++
				row = f.lastRow
				t.exec(`INSERT INTO words (rowid, text) VALUES (?, ?)`, row, l.words())
			}
			f.rows[e], f.places[row] = row, uint32(place)
			delete(gone, e)
		}
		for _, row := range gone {
			t.exec(`DELETE FROM words WHERE rowid = ?`, row)
		}
	})
}

// idMark sets hashes and keys apart, or a search for "face" or "2027" would find
// those that happen to begin so. Only a word of 8 or more is looked for among them.
const idMark = "#"

func (l *Listing) words() string {
	o := &l.Offering
	all := split(strings.Join(slices.Concat(
		[]string{l.ListingID, o.Title, o.Description, o.Category, l.Pricing.Kind, l.Pricing.Currency, l.Seller.DisplayName, l.Facts.SellerName},
		o.Tags, o.Rails, o.Delivery, o.Negotiation), " "))
	for _, id := range split(strings.Join([]string{l.Anchor.Locator, l.ContentHash, l.Seller.Claim, tail(l.Seller.Claim)}, " ")) {
		all = append(all, idMark+id)
	}
	return strings.Join(all, " ")
}

// tail is the end of a claim, by which pages and default names abbreviate it.
func tail(claim string) string { return claim[max(0, len(claim)-8):] }

var idPrefix = regexp.MustCompile(`\b(?:stor-|did:demos:agent:|0x|sha256[:-])([0-9a-f]{8})`)

// split returns the words of a text without case or accents. In scripts that
// put no spaces between words, and among symbols, each character is one.
func split(text string) []string {
	text = idPrefix.ReplaceAllString(cases.Fold().String(norm.NFKD.String(text)), "$1")
	var b strings.Builder
	for _, r := range norm.NFC.String(strings.Map(withoutAccents, text)) {
		switch {
		case r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.So):
			b.WriteString(" " + string(r) + " ")
		case unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r):
			b.WriteRune(r)
		default:
			b.WriteByte(' ')
		}
	}
	return strings.Fields(b.String())
}

func withoutAccents(r rune) rune {
	if 0x300 <= r && r <= 0x36f || 0xfe00 <= r && r <= 0xfe0f { // and without variation selectors
		return -1
	}
	return r
}

// singular lets "invoices" find "invoice" too.
func singular(word string) string {
	if len(word) <= 3 || strings.HasSuffix(word, "ss") {
		return word
	}
	return strings.TrimSuffix(word, "s")
}
