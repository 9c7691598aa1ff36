package recorder_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
)

const usersHeader = "time,user,target,prompt_tokens,generation_tokens\n"

// newServedLab has gpu1 and gpu2, each of which served 1,000 and 100 tokens on 2 November and again on the 3rd.
func newServedLab(t *testing.T) *lab {
	l := newLab(t)
	for i, after := range []time.Duration{0, 5 * time.Hour, 19 * time.Hour, 5 * time.Hour} {
		days := (i + 1) / 2
		l.tick(after, savedServer("gpu1", 1000*days, 100*days), savedServer("gpu2", 1000*days, 100*days))
	}
	return l
}

func (l *lab) importUsers(file string) {
	l.t.Helper()
	if _, err := l.ImportUsers(l.t.Context(), strings.NewReader(file)); err != nil {
		l.t.Fatal(err)
	}
}

func TestAFileOfUsersReadsTheSameHoweverItWasSaved(t *testing.T) {
	rowAt := func(time string) string { return usersHeader + time + ",zoë,gpu1,1500,7\n" }
	for name, file := range map[string]string{
		"a date":              rowAt("2026-11-03"),
		"midnight":            rowAt("2026-11-03 00:00:00"),
		"psql":                rowAt("2026-11-02 23:30:00.123+00"),
		"RFC 3339":            rowAt("2026-11-03T05:00:00+05:30"),
		"Unix seconds":        rowAt("1793662200"),
		"a German date":       rowAt("03.11.2026 14:30"),
		"an address":          usersHeader + "2026-11-03,zoë,http://localhost:18431/v1/chat/completions,1500,7",
		"Excel":               "\uFEFFsep=;\r\nTime;User;TARGET;Prompt Tokens;Generation_Tokens;\r\n;;;;;\r\n\r\n2026-11-03;\"zoë\";GPU1;1500,00;7;\r\n",
		"tabs, other columns": "user\tcost\ttarget\ttime\tgeneration_tokens\tprompt_tokens\n zoë \t\tgpu1\t2026/11/3\t7\t1500\n",
		"a separate accent":   usersHeader + "2026-11-03,zoe\u0308,gpu1,1500,7",
		"a row a request":     usersHeader + "2026-11-03 10:00,zoë,gpu1,700,3\n2026-11-03 10:01,zoë,gpu1,800,4\n",
	} {
		t.Run(name, func(t *testing.T) {
			l := newServedLab(t)
			l.importUsers(file)
			l.wantUsers("(unattributed) 3000 393", "zoë 1000 7")
		})
	}
}

func TestABadFileOfUsersStoresNothing(t *testing.T) {
	l := newServedLab(t)
	good := usersHeader + "2026-11-02,alice,gpu1,5,5\n\n"
	var crowd strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&crowd, "2026-11-02,user%d,gpu1,1,1\n", i)
	}
	for _, c := range []struct{ file, want string }{
		{"", "it is empty"},
		{usersHeader, "no rows"},
		{"time,user,target,prompt_tokens\n", "line 1: there is no column generation_tokens"},
		{"time,user,prompt_tokens,generation_tokens\n", "no column target or model"},
		{strings.ReplaceAll(good, "\n", "\r"), "its lines end as on the old Mac OS"},
		{"User," + usersHeader, "two columns are named user"},
		{good + "2026-11-02,bob,gpu9,1,1", `line 4: the database has no server "gpu9", only gpu1, gpu2;`},
		{good + "2026-11-02,bob,gpu1,1.500,1", `line 4: prompt_tokens is "1.500"`},
		{good + "2026-11-02,bob,gpu1,1,-1", "line 4: generation_tokens is -1"},
		{good + "2026-11-02,bob,gpu1,,1", "line 4: prompt_tokens is empty"},
		{good + "2026-11-02,bob,gpu1,1,500,1", "line 4: it has 6 cells, and the header has 5"},
		{good + "2026-11-02,,gpu1,1,1", "line 4: the user is empty"},
		{good + "2026-11-02,bob,,1,1", "line 4: it has neither a target nor a model"},
		{good + "11/02/2026,bob,gpu1,1,1", "line 4: the time \"11/02/2026\" could have its day or its month first"},
		{good + "1793662200000,bob,gpu1,1,1", "not days or milliseconds"},
		{good + "2026-11-02,zo\xeb,gpu1,1,1", "line 4: the text is not UTF-8"},
		{good + "2026-11-02,\"bob,gpu1,1,1\n", "line 4: a quotation mark"},
		{good + strings.Repeat("x", 2<<20), "a row of over 1 MiB"},
		{good + crowd.String(), "line 10003: gpu1 has over 10,000 users"},
	} {
		if _, err := l.ImportUsers(t.Context(), strings.NewReader(c.file)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got the error %v, want one with %q", err, c.want)
		}
	}
	l.wantUsers("(unattributed) 4000 400")
}

func TestAFileReplacesTheWeightsOfItsTargetsAndDays(t *testing.T) {
	l := newServedLab(t)
	l.tick(time.Minute, savedGateway(1))
	l.tick(time.Minute, savedGateway(1, "live", "9"))
	l.importUsers(usersHeader + "2026-11-02,a,gpu1,1,0\n2026-11-02,b,gpu2,2,0\n2026-11-03,c,gpu2,3,0\n")
	l.wantUsers("(unattributed) 3985 400", "a 1 0", "b 2 0", "c 3 0", "live 9 0")
	for range 2 {
		l.importUsers(usersHeader + "2026-11-03 01:00,d,gpu1,4,0\n2026-11-02,e,gpu2,5,0\n")
		l.wantUsers("(unattributed) 3987 400", "a 1 0", "c 3 0", "d 4 0", "e 5 0")
	}
}

func TestAFileByModelReplacesThatModelsWeights(t *testing.T) {
	l := newServedLab(t)
	l.importUsers("time,user,target,model,prompt_tokens,generation_tokens\n2026-11-02,a,gpu1,m,5,0\n")
	imported, err := l.ImportUsers(t.Context(), strings.NewReader("time,user,model,prompt_tokens,generation_tokens\n2026-11-02,b,m,6,0\n2026-11-02,B,m,2,0\n"))
	if err != nil || len(imported.Warnings) != 1 || !strings.Contains(imported.Warnings[0], `"B" and "b" differ only by case`) {
		t.Errorf("the warnings are %q, and the error is %v", imported.Warnings, err)
	}
	l.wantUsers("(unattributed) 3992 400", "B 2 0", "b 6 0")
}

func TestWeightsOfAModelTakeTheRoomThatOthersLeave(t *testing.T) {
	l := newServedLab(t)
	l.importUsers("time,user,target,model,prompt_tokens,generation_tokens\n" +
		"2026-11-02,a,,m,1100,0\n2026-11-02,b,gpu1,,900,0\n2026-11-02,c,,cloud,7,0\n")
	want := "gpu1 (unattributed) 1000 200,gpu1 a 100 0,gpu1 b 900 0,gpu2 (unattributed) 1000 200,gpu2 a 1000 0"
	if got := strings.Join(l.usage(query.Target, query.User), ","); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAFileReplacesTheWeightsThatCouldGoOnlyWhereItsOwnDo(t *testing.T) {
	l := newServedLab(t)
	const byModel = "time,user,model,prompt_tokens,generation_tokens\n2026-11-02,a,m,100,0\n"
	l.importUsers(byModel)
	l.importUsers(usersHeader + "2026-11-02,b,gpu1,7,0\n")
	l.wantUsers("(unattributed) 3893 400", "a 100 0", "b 7 0") // gpu2 may have served a
	l.importUsers(usersHeader + "2026-11-02,a,gpu1,60,0\n2026-11-02,a,gpu2,40,0\n")
	l.wantUsers("(unattributed) 3900 400", "a 100 0")
	l.importUsers(byModel)
	l.wantUsers("(unattributed) 3900 400", "a 100 0")
}

func TestVoidingATimeTakesItsWeightsAlong(t *testing.T) {
	l := newLab(t)
	start := l.clock.Now()
	l.tick(0, savedServer("gpu1", 0, 0))
	l.tick(time.Hour, savedServer("gpu1", 9000, 0))
	l.tick(time.Hour, savedServer("gpu1", 9100, 0))
	l.importUsers(usersHeader + "2026-11-02 09:30,load-test,gpu1,9000,0\n2026-11-02 10:30,alice,gpu1,100,0\n")
	if _, err := l.Void(t.Context(), recorder.Repair{Target: "gpu1", Since: start, Until: start.Add(time.Hour)}); err != nil {
		t.Fatal(err)
	}
	l.wantUsers("alice 100 0")
}

func TestALongHistoryOfUsersIsDividedDayByDay(t *testing.T) {
	l := newLab(t)
	file := usersHeader
	for day := range 200 {
		file += fmt.Sprintf("%s,a,gpu1,%d,0\n", l.clock.Now().AddDate(0, 0, day).Format(time.DateOnly), day%2*1e6)
	}
	l.Zone = time.UTC
	l.tick(-8*time.Hour, savedServer("gpu1", 0, 0))
	l.tick(200*24*time.Hour, savedServer("gpu1", 200_000, 0))
	l.importUsers(file)
	l.wantUsers("(unattributed) 100000 0", "a 100000 0")
}
