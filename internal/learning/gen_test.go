package learning
import ("os";"testing";"time")
func TestGen(t *testing.T){ inBubble(t, func(n *node){
 m:=n.start("a",web()); call(m,"openat"); n.complete()
 o:=web(); o.OwnerName="worker"; m2:=n.start("b",o); call(m2,"uname"); n.gaps=append(n.gaps,gap("b","EventsDropped",time.Now(),time.Now().Add(time.Second))); n.pass(20*time.Second); n.stop()
 if err:=os.CopyFS("testdata/v1",os.DirFS(n.dir)); err!=nil {t.Fatal(err)} })}
