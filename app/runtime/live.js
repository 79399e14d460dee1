// The browser's end of live.py. One request is in flight at a time, and only the latest waits behind it.

const RECONNECT_MS = 3000;

class Channel {
  // `receive({ answer, error }, note)` gets each reply that is still wanted, with the note of its request.
  constructor(receive) {
    this.receive = receive;
    this.tried = -Infinity;
  }

  // False behind a proxy or a host that passes on only Streamlit's own connection.
  get isOpen() {
    return this.socket?.readyState === WebSocket.OPEN;
  }

  get isBusy() {
    return Boolean(this.asked);
  }

  open(token) {
    this.token = token;
    if (this.socket || performance.now() - this.tried < RECONNECT_MS) return;
    this.tried = performance.now();
    this.socket = new WebSocket(new URL("live", location.href).href.replace(/^http/, "ws"));
    this.socket.onopen = () => this.flush();
    this.socket.onclose = () => (this.socket = this.asked = undefined);
    this.socket.onmessage = ({ data }) => {
      const { stale, note } = this.asked;
      this.asked = undefined;
      this.flush(); // The server works on the next while this one is drawn.
      if (!stale) this.receive(JSON.parse(data), note);
    };
  }

  ask(request, note) {
    this.waiting = { request, note };
    this.open(this.token);
    this.flush();
  }

  // Ignore the replies to all requests so far.
  drop() {
    this.waiting = undefined;
    if (this.asked) this.asked.stale = true;
  }

  close() {
    this.drop();
    this.socket?.close();
  }

  flush() {
    if (this.asked || !this.waiting || !this.isOpen) return;
    [this.asked, this.waiting] = [this.waiting, undefined];
    this.socket.send(JSON.stringify({ token: this.token, request: this.asked.request }));
  }
}
