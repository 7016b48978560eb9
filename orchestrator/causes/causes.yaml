# What programs print when they fail. Each block holds one regular expression a line, written in lower case and
# searched for in lines put in lower case. A line that starts with "# " is a comment. A list of blocks is their sum.

# Words that several rules share. Most trouble with a connection is one term for what happened and one for the peer:
# the same reset is `network` from a registry, `engine` from the engine's socket, and `test` from the code under test.
terms:
  # What happened. These need a peer to mean anything.
  broken: &broken |
    connection (?:was |has been |unexpectedly |attempt )?(?:refused|reset|abort|broken|closed|lost|fail|error|terminated|dropped)
    \btime(?:d ?|[ -])outs?\b|(?<![-_\w'"])timeout\b(?![=_'"]|: ?\d| \d+ )|deadline.exceeded|context canceled|request canceled
    \beof\b|end of file|broken pipe|closed (?:pipe|network connection)|\bno response\b|empty (?:reply|response)
    \be(?:conn(?:refused|reset|aborted)|timedout|pipe|hostunreach|netunreach|netdown|netreset)\b
    (?:could ?n[o']t|can ?n?[o']t|unable to|failed to) (?:connect|reach|establish|initiate the connection)
    (?:host|network) is (?:down|unreachable)|no route to host|cannot assign requested address|\bunreachable\b
    (?:server|peer|remote end|remote host) (?:has |unexpectedly )?(?:closed|disconnected|hung up)|forcibly closed
    handshake fail|tls: (?:bad record|internal error|use of closed)|ssl_error_syscall|socket (?:closed|hang up)
    stream (?:error|closed|reset)|not closed cleanly|goaway|http2: |bad ?status ?line|transport connection broken
    undetermined error|error reading from server|(?:recv|send) failure|read error|operation too slow|\bnetwork error
  # What only a name server or a router says.
  unreachable: &unreachable |
    temporary failure (?:in name resolution|resolving)|could(?:n't| not) resolve(?: host| proxy|:? ')|eai_again|\benotfound\b
    name or service not known|no address associated with hostname|nodename nor servname|name does not resolve
    getaddrinfo(?:\(\))? (?:failed|thread)|gaierror|nameresolutionerror|unknownhostexception|unable to resolve host address
    failed to lookup address|lookup \S+.{0,80}(?:no such host|no answer|try again|i/o timeout|connection refused)
    server misbehaving|dns (?:error|resolution failed|lookup (?:error|failed))|(?:wicked happened|system error) resolving
    network is (?:unreachable|down)|no route to host|wget: bad address|resolving timed out
    failed to resolve (?:host|address|'\S+\.\w+')|(?:unknown|unable to (?:look up|resolve)) host\b|host not found|errno -[235]\]
  # HTTP 408, 429 and 5xx: the number beside its name, or after any word for a status.
  passing: &passing |
    \b(?:408|429|50[0234]|52\d)\W{1,4}(?:\w+ error: )?(?:request time|too many req|(?:internal )?server error|bad gateway)
    \b(?:429|50[234]|52\d)\W{1,4}(?:client error|service (?:temporarily )?unavail|gateway time|backend|first byte|slow ?down)
    (?:http\w*(?:/[\d.]+)?|status(?:.?code)?|response(?: code)?|returned(?: error)?|server error)(?: error| code| was)?\W{1,4}(?:408|429|50[0234]|52\d)\b(?![.,]\d| ?ms\b| bytes| tokens)
    \berror (?:429|50[0234])(?:: | (?:download|fetch|while|when|from))|an error occurred \((?:429|50[0234]|slowdown|throttling\w*|requesttimeout|serviceunavailable|internalerror)\)
    too many (?:429|5\d\d) error responses|http status server error|toomanyrequests|\bbad gateway|gateway time-?out
    (?:failed to fetch|^err:\d+) .{0,300}\s(?:429|5\d\d)\s|^\s+(?:429|5\d\d)  \w
    \(error (?:429|50[0234])\)|https?://\S+(?: \w+){0,2}:? [(\[]?(?:429|50[0234])\b(?![.,]\d| ?ms\b| bytes| tokens)
  # An answer that will be the same next time.
  refused: &refused |
    manifest unknown|manifest for \S+ not found|pull access denied|requested access to the resource is denied
    (?:http\w*(?:/[\d.]+)?|status(?:.?code)?|response|error|code)(?: error| code)?[:=]? ?[(\[]?(?:40[01345]|410)\b(?![.,]\d)
    \b40[0134]\W{1,3}(?:bad request|client error|not found|forbidden|unauthorized)|\s40[134]  \w|client error '40[0134]
    unauthorized: |authentication required|no basic auth credentials|\bdenied: (?:denied|requested|access|permission)
    invalid reference format|repository name must be lowercase|repository \S* ?not found|name unknown|insufficient_scope
    authentication failed for|could not read username|permission denied \(publickey|host key verification failed
    an error occurred \((?:40[0134]|accessdenied|nosuch\w+|expiredtoken|invalidaccesskeyid)\)|nocredentialserror
    unsupported protocol scheme|(?:missing|invalid)schema|unknown url type|too ?many ?redirects
    not our ref|unadvertised object|reference is not a tree|did not match any file|over its (?:data )?quota|lfs budget
    https?://\S+(?: \w+){0,2}:? [(\[]?40[0134]\b(?![.,]\d| ?ms\b| bytes| tokens)|not a valid (?:model|git) identifier
  untrusted: &untrusted |
    unknown authority|certificate.verify.failed|unable to get local issuer|self.signed certificate|unknownissuer
    certificate verification failed|certificate has expired|ssl certificate problem|certificate .{0,60}not trusted
    cannot verify \S+ certificate|x509: (?:certificate|cannot validate|failed to load)|invalid peer certificate
    proxy authentication required|wrong.version.number|first record does not look like a tls|ssl module is not available
    malformed http response|server gave http response to https client|no system certificates available
    alert protocol version|unsupported.protocol\]|unsafe.legacy.renegotiation|dh.key.too.small|no shared cipher
  # What clients of HTTP say in words of their own.
  transfer: &transfer |
    # Go, and registries
    tls handshake timeout|client\.timeout exceeded|timeout awaiting response headers|server sent goaway|stream error: stream id
    pull rate limit|filesystem layer verification failed|unexpected commit (?:digest|size)|short read: expected \d+ bytes
    # curl and libcurl, by number and by text
    (?:curl:?|curl error|download error|rpc failed; curl) \(?(?:5|6|7|16|18|28|35|52|55|56|92|95)\b(?!\.\d)
    \bcurl\b[^|&;]{0,400}exit(?:ed with)? (?:code|status):? (?:5|6|7|16|18|28|35|52|55|56|92)\b|\bwget\b[^|&;]{0,400}exit (?:code|status):? 4\b
    \b(?:curl|wget)\b.{0,600}returned a non-zero code: (?:28|35|52|56|92)$
    timeout was reached|transferred a partial file|ssl connect error|failure when receiving data from the peer
    curlcode: (?:6|7|18|28|35|52|55|56)\b|libcurl code (?:6|7|18|28|35|52|55|56)\b|aws error (?:network_connection|slow_down)
    http/?2 framing layer|transfer closed with|empty reply from server|failed to connect to \S+ port \d+
    # wget
    (?:connection closed|read error) at byte|read error \(.{0,60}\) in headers|unable to establish ssl connection
    ^connecting to .{0,200}failed|\.\.\. no data received
    # git
    early eof|rpc failed; (?:curl|result=)|unexpected disconnect while reading|remote end hung up unexpectedly
    bytes of body are still expected|gnutls.{0,40}(?:recv error|failed)|tls connection was non-properly terminated
    (?:kex|ssh)_exchange_identification|ssh: connect to host|remote: internal server error
    (?:index-pack|unpack-objects) (?:failed|died)|invalid index-pack output|remote: .{0,80}(?:due to load|try again|temporarily)
    # apt, apk, dnf and conda
    hash sum mismatch|file has unexpected size|mirror sync in progress|temporary error \(try again
    http 000 connection failed|downloaded bytes did not match content-length|found incorrect download
    file size doesn't match expectation|an http error occurred when trying to retrieve
    # pip, uv and Cargo
    incomplete-download|not enough bytes were received|error sending request for url|request failed after \d+ retries
    due to network timeout|error decoding response body|end of file before message length|error reading a body from connection
    connection closed before message completed|request or response body error|spurious network error
    unexpected buferror|cannot decrypt peer's message|without sending tls close_notify|client error \((?:connect|sendrequest)\)
    # Java, and so Bazel and Maven
    tried to reconnect at offset|premature (?:eof|end of content)|sockettimeoutexception|bytes read \d+ but wanted
    # The SHA-256 and MD5 of no bytes
    (?:was|got|actual)\W{1,12}(?:e3b0c44298fc1c14|d41d8cd98f00b204)
    # Python's clients, by the class of the exception
    \b(?:requests|urllib3|httpx|httpcore|aiohttp|botocore)\.[\w.]*(?:connect(?:ion|or)?(?:closed|dns)?|read|write|proxy|network)error
    \b(?:requests|urllib3|httpx|httpcore|aiohttp|botocore)\.[\w.]*(?:timeout|disconnected|\.protocolerror|remoteprotocol|clientos|payload|streaming)
    \b(?:read|connect)timeout(?:error)?[:(]|incompleteread|chunkedencodingerror|contenttooshorterror|remotedisconnected
    urlopen error (?:timed out|_ssl|eof|retrieval|\[(?:win)?err(?:no|or) (?:-\d|32|5[014]|6[015]|99|1[01]\d+)\])|invalidchunklength
    (?:read|write|handshake) operation timed out|failed to establish a new connection|cannot connect to (?:proxy|host)
    eof occurred in violation of protocol|unexpected.eof.while.reading|bad.record.mac|ssl connection has been closed
    response ended prematurely|without sending (?:complete message body|a response)|response payload is not completed
    remote end closed connection|connection reset by peer|\beconnreset\b|\betimedout\b|connection timed out|socket hang up
    \bconnectionreseterror\b|forcibly closed by the remote host
    # Hubs of models and data
    consistency check failed: file should|couldn't connect to 'https|connection error, and we cannot find the requested
    reqwest(?:middleware)? ?error|cas client error|google\.api_core\.exceptions\.(?:serviceunavailable|toomanyrequests|internalservererror)
    localentrynotfounderror|while downloading using .hf_transfer|cas service error|couldn't reach .{0,200}(?:connection|timeout|on the hub)
    please check your (?:internet |network )?connection
    too many users have viewed or downloaded|hub.{0,60}rate.?limit|(?:api|secondary) rate limit (?:exceeded|reached)
    (?:incomplete|truncated|interrupted) download|download (?:\w+ ){0,2}(?:incomplete|truncated|interrupted|stalled|timed out)
  # Words that say that a download failed, and leave the reason to an earlier line.
  unfetched: &unfetched |
    (?:fail(?:ed|ure)|unable|error|could ?n[o']t|cannot)(?: to| while| when| occurred while| during| in)? (?:download|fetch|clon(?:e|ing) ['"h])
    (?:download|fetch)(?:ing)?(?: \S+| from \S+| of \S+)? (?:has )?fail|download\w*error|retry limit reached|^giving up\.$
    from versions: none|unable to locate package|has no installation candidate|no more mirrors to try|all mirrors were
    unable to select packages|could not find a version that satisfies the requirement \S+ \(from versions: \)
    clone of '\S+' into submodule path|could not read from remote repository|git (?:clone|fetch) .{0,300}(?:did not run|exit)
    (?:fail(?:ed|ure)|unable|error|could ?n[o']t|cannot)(?: to)? (?:get|open|access|reach|retrieve|read)(?:ing)? (?:url |from )?\W?https?://
  # An archive that stops short.
  cut: &cut |
    compressed file end(?:ed|s) (?:before|unexpectedly)|unexpected eof in archive|(?:gzip|xz|zstd): .{0,200}unexpected end of (?:file|input)
    readerror: unexpected end of data|truncated (?:tar archive|gzip input|zip file)|incomplete or truncated stream

  # Caches that several processes fill at once: those of compilers, and those of downloads and packages.
  compile_caches: &compile_caches |
    /(?:\.triton|triton[_-]?cache\w*|torchinductor[\w.-]*|torch_extensions|torch_compile_cache|kernel_cache|computecache)/
    cache/(?:triton|(?:torch)?inductor|jax|cupy|miopen|flashinfer|numba|deep_gemm)\b|\.nb[ic]\b
  caches: &caches |
    /\.cache/|[/._-]cache(?:dir)?[/.]|/(?:huggingface|\.keras|\.mxnet|\.paddle\w*|\.eggs|\.python-eggs|tensorflow_datasets)/|conda\w*/pkgs/
  # What a process finds when another is writing or clearing the same files.
  raced: &raced |
    file exists|directory not empty|device or resource busy|file too short|invalid elf header|file truncated
  # A link between machines that lost packets or went down, in the words of NCCL, UCX, Open MPI and libfabric.
  fabric: &fabric |
    net/ib.{0,200}(?:completion|cqe).{0,120}(?:error|status)[ =]12\b|ibv_wc_retry_exc_err|transport retry count(?:er)? exceeded
    retry exceeded error status number 12|infiniband retry count between two mpi processes
    (?:net/ib|\bucx\b|mlx5).{0,160}(?:async|fatal) .{0,60}(?:port error|port (?:is )?down|catastrophic|device fatal)|ibv_event_(?:port_err|device_fatal)
    (?:net/ofi|libfabric).{0,300}(?:unresponsive receiver|unreachable remote|remote unreachable|invalid address my efa)

  # Who the peer is.
  remote: &remote |
    \b(?:https?|ftp|s3|gs|docker)://[\w\[]|\w:443\b|\bport[= ]443\b|https?connectionpool\(host|\bproxyconnect\b|\[ip: [\d.]+ \d+\]
  local: &local |
    localhost|127\.0\.[01]\.1\b|0\.0\.0\.0|(?<![\w:])::1\b|testserver
    # A name with no domain is a service that was started for the tests.
    \bhttps?://[a-z][\w-]*(?::\d+)?(?:[/'"\s]|$)|\bhost='[a-z][\w-]*'
  ranks: &ranks |
    gloo|nccl|rccl|c10d|tcpstore|dist(?:network|store|backend)error|\bmpi_|btl_tcp|\bucx\b|\bpmix|coordination.?service
    ^runtimeerror: connection re|call to (?:recv from|send to)|socket(?:progress|\w+connect)
  socket: &socket |
    (?:docker|podman|containerd|buildkitd?)\.sock|unixhttpconnectionpool|http\+docker://|docker_engine|:237[56]\b
    (?:dial|read|write) unix\b|docker daemon|server api version
  runtime: &runtime |
    containerd|\bshim\b|\brunc\b|\bcrun\b|conmon|netavark|oci runtime|\bdockerd\b|buildkit|ttrpc|from daemon:
  # A registry, named or not: these are the steps of a pull.
  pull: &pull |
    (?:error|failed to) (?:pull|copy|do request|resolve (?:source|reference)|authorize|fetch|download|read (?:expected|body))
    (?:reading|writing|copying|storing) blob|pinging (?:container|docker) registry|download failed after|httpreadseeker
    \b(?:dial|read|write) (?:tcp|udp)\b|net/http: |\b(?:get|head) "?https?://|/v2/

  # Signs that the program went on, so that whatever came before was overcome.
  progress: &progress |
    ^(?:epoch|step|iter(?:ation)?)\W{1,3}\d|download(?:ed)? (?:complete|succe|finished)(?!$)
    using (?:the )?(?:cached|local) (?:copy|version|data)|^=+ test session starts|\b(?:retry|attempt \d+) succeeded
    \b(?:listening|serving|running) on (?:https?:|port )|\bconnected successfully|\block acquired
  fetching: &fetching |
    ^\s*(?:collecting|downloading|cloning into|looking in indexes:) \S|^(?:get|hit):\d+ http|^--\d{4}-\S+ \S+--  http
  # An exception with no traceback, which is then the last word.
  raised: &raised |
    ^(?!\S*(?:calledprocess|childfailed))[\w.]+(?:error|exception): (?!.*(?:load|fetch|exit))

# Lines that say nothing about the cause: stack frames, names of tests, boilerplate, and what launchers add.
noise: |
  ^\s*file "[^"]*", line \d+
  ^\s*(?:frame )?#\d+:? .*(?:0x[0-9a-f]|\bin \S)
  ^\s*(?:\[bt\]|@ +0x|at \S+[.:(]|\d+ +[\w:]+::)
  ^\[\S+\] \[ ?\d+\] \S
  ^\s*(?:raise |except |\+{1,3} |\$ |[~^][~^ ]*$)
  ^\S+\.py::\S
  ^\[gw\d+\]
  ^(?:passed|skipped|xfail|xpass)\b
  ^\[ +(?:run|ok|skipped) +\]
  \.\.\. (?:ok|skipped.*)$
  # PyTorch's footer, unless a logger has joined it to the error.
  ^(?!.*(?:cuda|hip) error: ).*(?:compile with .?torch_use_(?:cuda|hip)_dsa|kernel errors might be asynchronously reported)
  ^(?!.*(?:cuda|hip) error: ).*(?:for debugging consider passing|search for .?(?:cuda|hip)error\w+.? in)
  please check whether there is any other process using gpu
  \*\*\* aborted at \d+
  unable to register cu\w+ factory
  tf-trt warning|could not find tensorrt|cannot dlopen some (?:gpu|tensorrt) libraries
  could not (?:load|dlopen) dynamic library|dso_loader\.cc|cudart_stub\.cc|cuda_diagnostics\.cc
  falling back to cpu
  unable to initialize backend '(?:tpu|tpu_driver|plugin)'
  this may be a standard network error|the caller indicates that this is not a failure
  http errors are often intermittent
  (?:sending process|unable to shutdown process) \d+|forcefully exiting via|killing subprocess \d+
  this (?:may|might|could) (?:also )?(?:be|indicate)\b.{0,80}(?:out of memory|oom killer)
  note that some out of memory|there are some potential root causes
  ^\s*(?:-+> ?\d+ |\d+ \|(?: |$)|[-=_*]{4,}$|\S+\.go:\d+(?: \+0x\w+)?$)
  # What build tools and CI systems add after any failure.
  ^g?make(?:\[\d+\])?: (?:\*\*\* \[|leaving)|^ninja: build stopped|^(?:error: )?process completed with exit code
  ^dockerfile\S*:\d+$|^\s*> \[[^\]]*\] \w|^(?:see|run) '\S+ (?:\w+ )?--help'|^removing intermediate container|^\s*---> \w
  ^(?:\[command\]|##\[(?:end)?group\]|post job cleanup|cleaning up|section_(?:start|end):|error: job failed: exit code)
  ^failed: (?:\[code=\d+\] )?[\w./+-]+[/.]\w\S*(?: \S*/\S+)*$
  ^\[notice\] |this error originates from a subprocess|^view build details
  # The probes of a configure script, most of which are meant to fail.
  ^(?:checking .{0,200}\.\.\. |-- (?:looking for|performing test|check for) )

# Lines from a program that carries on. They count only as a rule's `because`.
warnings: |
  ^\s*(?:warning|warn|w|info|debug|notice|hint|note|npm warn)[: ]
  ^\s*\[(?:warning|warn|info|debug)\]
  \wwarning: |: warning:
  ^\[?[wi]\d{4} |^[wi] \S+\.(?:cc|h):|^\[[wi] | - (?:warning|info|debug) - |nccl info|level=(?:warn|info)
  (?<!after )\bretrying\b|will (?:retry|try again)|trying (?:to resume|again|next|another|other|port)|\[retry \d|falling back
  ^(?:ign|err):?\d* https?:

# The end of a step that went well.
successes: |
  ^\s*successfully installed\b
  ^\s*installed \d+ packages? in\b
  ^=* ?\d+ passed(?:, \d+ (?:skipped|deselected|xfailed|xpassed|warnings?))* in [\d.]+ ?s
  ^\[  passed  \] \d+ test
  ^status: downloaded newer image
  ^processing triggers for\b
  \bsaved \[\d+(?:/\d+)?\]$
  ^step \d+/\d+ ?: [a-z]+ |^successfully (?:built|tagged) |^complete!$|^executing transaction: .{0,40}done$

# Exceptions that checks raise, and the wording that makes one a failed comparison.
assertions: |
  ^(?:[\w.]+\.)?(?:assertionerror|failed|\w*assertionfailure|mismatcherror|gradcheckerror)(?::|$)
comparisons: |
  (?:^|: )\s*assert\b
  [ '"](?:==|!=|<=|>=)[ '"]
  \bnot (?:almost )?(?:equal|close|found in|less than|greater than|raised|true|false|none)\b
  does not match|did not (?:match|raise|warn)|unexpectedly|\bdiffer\b|mismatch(?:ed)? elements
  \bexpected\b.{0,200}\b(?:got|but|to be|to have|actual)\b
  expected call not found

# Exceptions that mean a mistake in the code.
mistakes: |
  ^(?:key|index|type|name|attribute|unboundlocal|zerodivision|syntax|indentation|notimplemented|recursion)error\b

# Exceptions that only pass on a failure which was printed elsewhere.
echoes: |
  childfailederror|processexitedexception|processraisedexception|calledprocesserror|signalexception
  brokenprocesspool|^systemexit|^keyboardinterrupt|^brokenpipeerror|^eoferror(?!: compressed)
  connection closed by (?:remote )?peer|gloo.{0,120}(?:connection reset by peer|broken pipe|read error)
  distnetworkerror: (?:connection reset|broken pipe|failed to recv)|^runtimeerror: connection reset by peer
  nccl (?:error|communicator was aborted|operation .{0,200}failed)|nccl(?:system|internal|remote)error
  horovod has been shut down|horovod detected that one or more|mpirun failed with exit code
  dataloader worker \(pid\(s\) [\d, ]+\) exited unexpectedly
  proc(?:ess)? .{0,40}died unexpectedly|polled an error from coordination service|another task died
  engine core initialization failed|error building extension|error compiling objects for extension
echoing_frames: |
  /multiprocessing/(?:connection|resource_sharer|reduction)\.py|/mock\.py

# Signs of several ranks or threads, so that the last traceback need not be the one that matters.
launchers: |
  ^exception (?:ignored|in thread)|^error in atexit|^process \S+:$
  torch[./]distributed|torchrun|\bmpirun\b|\bmpiexec\b|\bsrun\b|horovod|paddle[./]distributed|gloo|\bnccl|\brank ?\d

# Exceptions whose reason is on another line, or in the exception that was being handled.
wrappers:
  - *unfetched
  - |
    :$|^[\w.]*(?:retryerror|connectionerror)\b|(?:can't|couldn't|could not|unable to|failed to) (?:load|reach|connect)
    miopenstatus(?:internal|unknown)error

# A fault that a test made up, or was waiting for.
staged: |
  (?<![-/.])\b(?:simulat(?:ed|ing)|mock(?:ed)?|fake|dummy|injected|intentional(?:ly)?|deliberate(?:ly)?|on purpose)\b(?![-/._]\w)
  \b(?:should|must) (?:not |never )?(?:have|raise|fail|contain|match|retry|return)|\bas expected\b|\bexpected (?:an? )?(?:error|exception)
  (?:pars(?:e|ing)|unknown|unrecogni[sz]ed|unhandled|unsupported|invalid)(?: \w+){0,3}:? ['"]

# Whose connection broke, during tests. These are asked in turn: a line that names an outside peer is `network`; a
# traceback that shows a peer of the test's own is `test`; and in a failed test, words that any socket may say are
# `network` only if the traceback shows a way out of the machine.
named_peers: [*remote, *unreachable]
own_peers: |
  (?://|host\w*\W{1,5}|\(['"])(?:localhost|127\.\d+\.\d+\.\d+|0\.0\.0\.0|\[?::1\b|testserver)
  /(?:socketserver|mock|multiprocessing/(?:connection|managers))\.py|/(?:redis|zmq|pymongo|psycopg2?|responses|respx)/
  (?<![.\w])(?:sock|conn|connection|client|s)\.(?:recv|sendall)\(|\b(?:live_?server|httpserver|httpbin_?\w*) = <
peerless: |
  ^(?!.*(?:incompleteread|chunkedencoding|gateway|curl\b)).*(?:conn(?:ect(?:ion|or)?)?.?(?:res|abort|clos|err|bro|fail|was)|timed? ?out)
  disconnected|closed connection|hang up|\beof\b|(?:read|write|protocol|network|clientos)error|(?:cannot|failed to) (?:connect|establish)
  urlopen error (?!retrieval)|empty reply from server
outside_peers: |
  # An address in a value, and not in a comment.
  ^[^#]{0,300}(?:['"]|downloading\b.{0,40} )(?:https?|ftp|s3|gs|hf)://[\w-]+(?:\.[\w-]+)+
  # Tests seldom give a server of their own a certificate.
  /ssl\.py|\b_ssl\.c|\bssl\.ssl(?:socket|object) |httpsconnection(?:pool)?(?: object|\()|\bin https_open
  # The helpers that fetch models and data.
  \burlretrieve\b|/(?:huggingface_hub|tensorflow_datasets|torchvision/datasets|sklearn/datasets|pooch|gdown|botocore|gcsfs)/
  /torch/hub\.py|/gluon/(?:utils|model_zoo)|/keras/.{0,40}(?:data|file)_utils\.py|/paddle\w*/(?:dataset/|utils/download)
  -packages/.{0,200}(?:download\w*\.py|\bin _?(?:download|fetch_))|localentrynotfound|hf_transfer|\bthe hub\b|hugging ?face

# How any program says that it compared something, and found it wrong.
wrong_results: &wrong_result |
  (?:results?|outputs?|values?|shapes?) (?:mismatch|differ|do(?:es)? not match)|mismatched elements

# The last line of a canary that failed.
canary: |
  cannot compute on the gpu

# The first rule with a matching line wins, so a root cause stands above what it brings about.
#   also: the same line must match this too.     unless: lines that do not count.
#   because: must be found too, on any line, and is the evidence.
#   through: a frame of the traceback must match; for `network`, the traceback must also show an outside peer.
#   phases: where the rule holds.                within: only that many lines from the end count.
#   since: only lines from the last of these on count.      warnings: they count as well.
#   link: the fault is the fabric's, so no GPU is retired for it.
rules:
  # A wrong result is a failure, whatever else went wrong beside it.
  - cause: test
    phases: [test]
    match: *wrong_result
  - cause: config
    phases: [image, start]
    match: *wrong_result
  # The same words as a later rule, with another cause.
  - cause: config
    match: |
      (?:nccl|shm|shared memory|/torch_\d).{0,200}no space left on device
      (?:error while (?:creating|attaching to)|failed to (?:extend|create)) (?:shared memory segment|/dev/shm)
      insufficient shared memory|out of shared memory|raise your shared memory limit|unable to allocate shared memory
      dataloader worker .{0,60}bus error|unable to write to file </torch_
      (?:listen|bind).{0,160}(?:errno: 13|permission denied|eacces)
      ibv_(?:reg_mr|create_cq|create_qp)\w* failed.{0,40}cannot allocate memory
  - cause: incompatible
    match: |
      unsatisfied condition: (?:cuda|driver|brand|arch)
  - cause: host
    match: |
      hsa api call failure at: .{0,200}rocminfo
  - cause: engine
    phases: [start]
    match: |
      nvidia-container-cli.{0,80}(?:driver|rpc) error: timed out
  - cause: device
    since: *progress
    match: &faulty |
      (?:cuda|hip) (?:runtime |driver )?(?:error|failure)(?: code)?\W{1,3}(?:214|220|226)\b|uncorrectable.{0,20}\becc\b
      gpu requires restart|reset_?required|corrupted_? ?inforom|interrupt request issue|error_?irq_?issue
      nvml.{0,40}insufficient.?(?:external )?power|cuda_?error_?external_?device|\bgpu (?:has been |was )?(?:lost|reset by)
      amdgpu.{0,80}(?:ring \S+ timeout|gpu reset|context is lost)|row remapping (?:failure|pending)
      uncorrectable (?:ecc|nvlink)|eccuncorrectable|ecc_uncorrectable|nvlink_?uncorrectable|double.bit ecc error
      gpu is lost|gpu_is_lost|fallen off the bus|gpu requires reset|\bgpu hang\b|hw exception by gpu
      unable to determine the device handle for gpu
      (?:initialize nvml|nvml error|nvmlerror_unknown):? unknown error
      nvlink (?:hardware |fatal )?error|invalid access of peer gpu memory over nvlink
      (?:un)?contained (?:ecc )?error (?:was|detected)|cuda_?error_?contained
      hiperroreccnotcorrectable|hw_exception\b|vk_error_device_lost
      (?:cuda|hip|gpu|nvml|nccl).{0,80}(?:\becc error|\bdevice (?:was |has been |is )?lost|\bhardware (?:fault|failure))
      \bgpu.{0,20} (?:needs|requires) (?:a |to be )?(?:reset|reboot)|nvmlerror_gpuislost|uncorrectable (?:hardware|memory|ras) error
      \bxid\b.{0,40}\b(?:48|62|63|64|74|79|94|95|119|120|140|143|149|154),
      rminitadapter failed|timeout .{0,40}waiting for rpc (?:response )?from gpu|\bsxid\b.{0,80}, fatal|result_error_device_lost
      amdgpu.{0,80}(?:mes (?:failed to respond|might be in unrecoverable)|vram is lost|device lost from bus)
    unless: |
      # A health report with nothing to report.
      [:=]\s*(?:0|n/a|no|false|none)$|\b(?:no|0) uncorrectable
  - cause: host
    match: |
      could not select device driver|(?:unknown or invalid runtime name|unknown runtime specified):? nvidia
      unresolvable cdi devices|failed to discover gpu vendor from cdi
      # A CDI file that names what an upgrade of the driver has removed.
      (?:error mounting|failed to fulfil mount request|cannot stat|error stat'ing file).{0,120}(?:lib\w*nvidia|libcuda|libnvcuvid|libnvoptix|/nvidia[-/]).{0,500}no such file
      failed to stat cdi host device|cdi device injection failed|setting up cdi devices|nvidia-(?:cdi-hook|ctk).{0,60}no such file
      (?:catatonit|docker-init|container-init binary).{0,60}(?:not found|no such file)|could not find "catatonit"
      nvidia-container-(?:runtime|toolkit|cli)\S*.{0,60}(?:not found|no such file)
      nvidia-container-cli\S*: (?:initialization|mount|container|detection|ldcache|device) error
      driver not loaded|driver/library version mismatch|driver_?not_?loaded|lib_?rm_?version_?mismatch
      found no nvidia driver|nvidia driver was not detected|couldn't communicate with the nvidia driver
      (?:libcuda|libnvidia-ml)\.so\S*: cannot open shared|nvml shared library not found|couldn't find libnvidia-ml
      system not yet initialized|system_?not_?ready|cuda error:? 80[23]\b|\berror 80[23]:
      unsupported display driver / cuda driver|system_?driver_?mismatch|does not match dso version
      gpu access blocked by the operating system|cuda driver is a stub library|cuda_?error_?stub_?library
      /dev/(?:kfd|dri|nvidia).{0,80}(?:no such|permission denied|not permitted|cannot allocate|not found|invalid arg)
      (?:unable|failed) to open /dev/(?:kfd|dri|nvidia)|rock module is not loaded|amdgpu not found in modules
      no space left on device|disk quota exceeded|\benospc\b|don't have enough free space|not enough free disk space
      /var/lib/(?:docker|containerd).{0,200}(?:read-only file system|input/output error)
      permission denied while trying to connect to the docker|docker\.sock.{0,40}permission denied
      fetching server api version.{0,100}(?:permission|no such file|filenotfound)
      client version [\d.]+ is too (?:old|new)|client is newer than server
      is not valid yet \(invalid for|does the network require authentication
      device_?not_?licensed|valid grid license|software_?validity_?not|nvml/rm version mismatch|nvmlerror_(?:librarynotfound|nopermission)
      (?:initialize nvml|nvml error):? (?:insufficient permissions|n/a|function not found)|cuda_?error_?(?:operating_?system|startup_?failure)
      os call failed or operation not supported on this os|mps_?(?:connection_?failed|rpc_?failure)|mps client failed to connect
      failed to bind nvlink sharp|no usable listening interface|unable to find (?:address|interface) for\b
      namespace \S+ \S+ does not exist|namespaces (?:aren't|are not) enabled|not supported by (?:the |your )?kernel
      error gathering device information|failed to inject cdi devices|error (?:creating|initializing) graphdriver
      error getting credentials|docker-credential-\w+.{0,60}not found|failed to load (?:apparmor|seccomp)|bpf_prog_query
      no locks available|net/ib.{0,200}completion.{0,120}(?:error|status)[ =]4\b
      curl: \((?:23|60|77)\)|no nvidia devices found|nvidia.{0,40}kernel module.{0,40}(?:not loaded|failed)
      too many open files in system|failed to (?:create|initialize) inotify
      nccl warn .{0,60}(?:address family not supported|could not find real path|no socket interface)
      cgroup mountpoint does not exist|cgroups: cannot f(?:ind|ound) cgroup mount|no chain/target/match by that name
      could not find an available, non-overlapping ipv4|address pools have been fully subnetted
      cannot clone: operation not permitted|insufficient uids or gids|newuidmap.{0,60}(?:not found|not permitted)
      error setting rlimit.{0,60}not permitted
      disk i/o error|(?:errno|os error) 5\W{1,3}input/output error|structure needs cleaning|database or disk is full|not enough (?:disk )?space
  - cause: host
    since: *progress
    match: *untrusted
  - cause: incompatible
    match: &incompatible |
      no kernel image is available|invalid device function|no_?binary_?for_?gpu|no_?kernel_?image
      device kernel image is invalid|invalid_?(?:ptx|device_?function)|ptx jit compilation failed
      unable to find code object for all current devices|hsa_status_error_invalid_isa|invalid_code_object
      tensilelibrary\S*.{0,60}(?:for gpu arch|no such file|illegal seek)|unsupported amdgpu version
      driver (?:on your system )?is too old|driver version is insufficient|insufficient_?driver
      forward compatibility was attempted|compat_?not_?supported_?on_?device|requires a newer driver
      unsupported toolchain|unsupported_?ptx|unsupported \.version|ptx \.version \S+ does not support
      (?:unsupported|unknown|invalid) (?:gpu|cuda|hip|rocm|gfx|sm) ?arch|unsupported architecture|invalid value for --gpu-arch|is not defined for option 'gpu-(?:name|architecture)'
      is not compatible with the current pytorch|no longer supports this gpu|status_arch_mismatch
      requires \.target sm_\d+|not supported on \.target
      (?:bf(?:loat)?16|fp8|flashattention|fp8e4nv).{0,80}(?:compute capability|ampere|sm_?\d\d|this architecture)
      (?:compute capability|cuda arch).{0,60}(?:required|or (?:higher|newer|above)|is too (?:low|old))
      (?:only support(?:s|ed on)|requires?|minimum).{0,50}(?:compute |cuda )?capability|does not support bfloat16
      loaded runtime cudnn library|cudnn version (?:incompatibility|mismatch)|cudnn_status_\w*version_mismatch
      detected cuda version .{0,20}mismatches|compiled with different cuda (?:major )?versions
      cuda version mismatch|found cu\w+ version \d+, but|outdated cu\w+ installation|unsupported gnu version
      jaxlib (?:version \S+ is newer|is version \S+ but)|pjrt.{0,60}api version
      undefined symbol|symbol lookup error|version .(?:glibc|glibcxx|cxxabi|openssl|lib\w+\.so)\S* not found
      symbol.?not.?found|incompatible (?:library version|architecture)|dnn library initialization failed
      compiled (?:with|against|for) .{0,80}(?:but|however).{0,60}(?:version|runtime)|incompatible with (?:the )?(?:installed|current)
      symbol \S+ version \S+ not defined in file|operator torchvision::nms does not exist
      compiled using numpy 1\.x|numpy\.dtype size changed|binary incompatibility|_array_api not found
      multiarray failed to import|module compiled against (?:api|abi) version
      illegal instruction|\bsigill\b|exec format error|compiled to use \w+ instructions|built using avx instructions
      cpu does not support x86-64-v\d|wrong elf class|crun.{0,600}unknown version specified
      no matching manifest for|no match for platform in manifest|no image found in (?:manifest list|image index)
      does not match the specified platform|cannot be used on this platform
      not a supported wheel on this platform|no wheels with a matching|wheel for the current platform
      requires a different python:|does not satisfy python[<>=]
      call_?requires_?newer_?driver|not supported in the installed cuda driver|invalid_?kernel_?(?:image|file)|cdp_?version_?mismatch
      illegal_?instruction|not_supported_(?:arch_mismatch|incompatible_cuda)|cuda driver version found is \d+\. minimum
      peer_?access_?unsupported|peer access is not supported between|miopenstatusversionmismatch|no compatible code objects
      (?:cuda|cudnn|nccl|rocm|hip|runtime|driver) (?:library )?version.{0,80}(?:is not compatible|is incompatible|does not match|is older than)
      (?:sm_\d+|gfx\w+)'? is not (?:a recognized processor|supported|compatible)|does not support (?:cc|compute capability) \d
      compiled with a?n? ?(?:different|older|newer) version|python version mismatch|incompatible (?:protobuf )?gencode
      descriptors cannot (?:not )?be created directly|cannot allocate memory in static tls|elf load command|unsupported glibc
      \bsm_?\d+ does not support|(?:built|compiled) for (?:sm_?\d|gfx|a different)|mismatched gpu architecture|\bdnn != nullptr
      (?:gpu|device|card)\b.{0,60}(?:is too old|is (?:not|no longer) supported by)|only supports? .{0,40}(?:ampere|hopper|sm_?\d\d)
      ^[\w.]+(?:error|exception): .{0,120}(?:requires?|needs) \S+ ?(?:version )?(?:>=? ?\d+\.\d|\d+\.[\d.]+ or (?:higher|newer|later|above|less|lower))
      is required for a normal functioning of this module|than the (?:maximum|minimum) required version|abi (?:version )?mismatch
  - cause: oom
    match: |
      out of memory|out_?of_?memory|out of (?:device|host) memory|resourceexhaustederror|oom when allocating
      resource.exhausted:.{0,60}(?:alloc|memory|\bout\b)|cudamalloc (?:retry )?failed|_status_alloc(?:ation)?_failed
      std::bad_alloc|memoryerror\b|(?:cannot|can't|could not) allocate memory(?! in static tls)
      error_?memory_?allocation|unable to allocate [\d.]+ [kmgt]ib|hsa_status_error_out_of_resources
      (?:failed|unable) to allocate (?:\w+ ){0,2}(?:memory|buffer|\d)|(?:not enough|insufficient) (?:\w+ )?memory
      memory allocation (?:of \d+ bytes )?fail|alloc(?:ation)? failed on device|cannot allocate \d
      oom.?kill(?:ed|\b)|dst tensor is not initialized|virtual memory exhausted|failed to cuda (?:calloc|malloc)
      ^killed$|\d+ killed\s{2,}|\d+ killed$|killed signal terminated program|internal compiler error: killed
      dataloader worker .{0,40}signal: killed|_allocation_failed|cufft_alloc_failed|miopenstatusallocfailed|_status_memory_error
      cuda (?:runtime |driver )?(?:error|failure)(?: code)?\W{1,3}2\b(?![.:]\d)|killed due to (?:the node running low on )?memory
      died due to signal 9\b|free memory on device.{0,80}is less than
    unless: |
      --oom|oom_score|oom-?kill-?disable|oomkilled.{0,4}false

  # Failures that no retry cures, whatever else was printed.
  - cause: crash
    match: |
      illegal memory access|illegal_?address|device-side assert triggered|cuda_?error_?assert|misaligned address
      memory access fault by gpu|memory_aperture_violation|hsa_status_error_(?:exception|memory_fault)
      unspecified launch failure|launch_?fail(?:ed|ure)|hardware_? ?stack_? ?error|misaligned_?address|invalid program counter
      double free|free\(\): invalid|corrupted (?:size vs|double-linked|top size)|munmap_chunk\(\)|malloc\(\): \w
      invalid_?(?:pc|address_?space)\b|not supported on global/shared address space|hiperrorassert
      stack smashing detected|error: addresssanitizer
  - cause: config
    match: |
      \.(?:h|hpp|cuh): no such file or directory
  # Scripts probe for optional tools and modules, and go on without them.
  - cause: config
    since: [*progress, *fetching]
    match: |
      command not found|^\S*sh: (?:line )?\d+: \S+: not found|executable file not found|can't open file '
      no module named|modulenotfounderror|cannot open shared object file|error while loading shared libraries
      library not loaded|sublibrary_(?:loading_failed|unavailable)|runtime_prerequisite_missing|jit_?compiler_?not_?found
      ptx jit compiler library not found|(?:cannot load symbol|unable to load) cu(?:dnn|blas|sparse|solver|fft|pti)
      dynamic library \S+ that paddle depends on is not configured
      not compiled with (?:cuda|rocm|gpu)|compile with use_cuda=1|cuda_home (?:environment variable )?(?:is not|does not)
      unknown backend:? '?(?:gpu|cuda|rocm)|gpu is not enabled|doesn't have \w+ built in|(?:extension|support) .{0,40}has not been built
      ^importerror: .{0,300}(?:pip install|please install|not installed|dll load failed|was not found in your environment)
      (?:failed|unable) to find (?:a |the )?(?:c|c\+\+|cuda) compiler|ninja is required|no such file or directory: '\S*(?:nvcc|hipcc|ptxas)'
  - cause: config
    phases: [image, start]
    match: &miscompiled |
      \.(?:c|cc|cpp|cxx|cu|cuh|h|hpp|hip)(?::\d+(?::\d+)?|\(\d+\)): (?:fatal )?error\b|undefined reference to
  - cause: test
    phases: [test]
    match: *miscompiled
  - cause: test
    phases: [test]
    match: |
      ^\s*assertionerror\b|assertion .{0,200}failed|^not ok \d|^\s*(?:--- )?fail:|result = fail
      ^(?:key|index|type|name|attribute|zerodivision)error: |(?:^\s*|: )expected\b.{0,200}\b(?:got|but)\b
      (?:accuracy|loss|tolerance|throughput)\b.{0,60}\b(?:below|above|exceed|too (?:low|high)|regress|is nan)
  - cause: config
    phases: [image, start]
    within: 10
    match: |
      ^\s*assertionerror\b|assertion .{0,200}failed|result = fail

  - cause: contention
    since: *progress
    match: |
      address (?:is )?(?:already )?in use|eaddrinuse|port is already (?:allocated|in use)|port \d+ is (?:already )?in use
      server socket has failed to (?:listen on any|bind)|failed to bind to address|no free ports?\b|ports are not available
      only one usage of each socket address|failed to add port to server|no address added out of total
      exclusive-thread device already in use|context_?already_?in_?use|(?:gpu|nvml|device).{0,80}in use by another (?:client|process)
      container name \S+ is already in use|is already in use by (?:container|[0-9a-f]{12})
      (?:cuda|hip|device).{0,60}busy or unavailable|error_?devices?_?unavailable|device_?already_?in_?use|error_resource_busy
      cuda (?:runtime |driver )?(?:error|failure)(?: code)?\W{1,3}(?:46|216|80[789])\b|mps_?(?:server_?not_?ready|max_?c)
      fork: (?:retry: )?resource temporarily unavailable
      mps server is not ready|hardware resources required to .{0,40}have been exhausted
      could not get lock /|unable to acquire the dpkg|unable to lock (?:the administration )?directory|holding the (?:yum|xtables) lock
      dpkg (?:frontend|status database) (?:lock )?(?:is|was) locked|text file busy|etxtbsy|lockfile acquisition failed
      file lock .{0,200}could not be acquired|(?:time(?:d )?out|failed to|unable to).{0,40}(?:waiting for|acquire|obtain).{0,40}(?:file lock|lock ?file|lock on \W?/|\.lock\b)
      unable to create '\S+\.lock': file exists|could not lock config file.{0,200}file exists|conda\S*lockerror
      unable to (?:synchronously \w+ file \(unable to )?lock file, errno = 11|can't create transaction lock.{0,80}temporarily
      \bport\b(?! \d{1,3}\b).{0,30}(?:already (?:in use|taken|bound)|is (?:in use|occupied|busy|taken))|\bport\W{1,3}\d{4,5}\b.{0,30}already used
      (?:find|no) (?:an? )?(?:empty|free|available) port
      could not bind on any address|could not start grpc server|(?:gpu|tpu|device) is (?:already )?(?:in use|being used) by
      /dev/(?:nvidia|kfd|dri|vfio|accel).{0,60}resource busy|locktimeout|another git process seems to be running
    unless: &forbidden |
      permission denied|are you root|read-only file system
  # Races for files. A test's own files are its own business, so the line must name a cache or a shared file system.
  - cause: contention
    since: *progress
    match: |
      stale (?:nfs )?file handle|resource busy: \S*\.nfs[0-9a-f]{8}|cannot lock ref .{0,200}(?:file exists|is at [0-9a-f]+ but)
      no such file or directory.{0,400}(?:\.incomplete\b|\.tmp\.pid_\d|/tmp\.pid_\d)
  - cause: contention
    since: *progress
    match: *raced
    also: [*compile_caches, *caches]
    unless: &engines_own |
      /var/lib/(?:docker|container|buildkit)|from daemon:|failed to solve|/pytest-of-
  - cause: contention
    since: *progress
    match: |
      no such file or directory
    also: *compile_caches
    unless: |
      /pytest-of-|command '|error: .{0,200}\.(?:h|hpp|cuh)\b
  - cause: contention
    through: |
      /triton/(?:runtime/cache|compiler/compiler)\.py|/_inductor/(?:\w+/)?\w*(?:cache|heuristics)\.py|/numba/core/caching\.py|/diskcache/
    match: |
      jsondecodeerror|pickle data was truncated|ran out of input|database is locked
  - cause: contention
    since: *progress
    match: &miopen_cache |
      (?:miopen|mlopen).{0,300}(?:database is locked|locking protocol|disk image is malformed|timeout while waiting for database)
  - cause: contention
    match: |
      miopenstatus(?:internal|unknown)error
    because: *miopen_cache
  - cause: contention
    phases: [image]
    within: 10
    match: |
      (?:uv-cache|\.cache/(?:uv|pip)|conda\w*/pkgs)/.{0,300}(?:no such file or directory|not a zip file)
      \[errno (?:17|39)\]|\(os error (?:17|39)\)
    unless: *engines_own
  # In a test, these may be its own deadlock.
  - cause: contention
    phases: [image, start]
    since: [*progress, *fetching]
    match: |
      database is locked|operation is already (?:running|in progress)|failed to acquire (?:the |a )?lock|\blockerror\b
      time(?:d )?out.{0,40}(?:waiting for|acquir\w+) (?:the |a )?lock|name \S+ is already in use|could not get lock
      invalidarchiveerror.{0,600}no such file or directory|another process has locked|another command .{0,40}is running
      time(?:d )?out.{0,40}waiting for (?:\w+ ){1,2}lock\b|(?:could ?n[o']t|cannot|unable to|failed to) (?:set |take |obtain |acquire )?(?:the |a )?lock\b
      (?:locked|held|in use) by (?:another|a different) (?:process|instance)|another (?:\w+ )?(?:process|instance) is (?:already )?(?:running|using|holding)
    unless: *forbidden

  - cause: engine
    since: *progress
    match: [*broken, *passing]
    also: *socket
    unless: |
      \b(?:get|head) \\?"?https://(?!\S+:2376)|/v2/|toomanyrequests|unexpected http status|\b(?:read|dial) tcp \S*:443
  - cause: engine
    since: *progress
    match: |
      ttrpc: closed|shim disconnected|daemon is shutting down|docker daemon (?:is )?not (?:started|running)
      error during connect:|error waiting for container|fetching server api version|unixhttpconnectionpool
      (?:error|gateway|unavailable) for api route|50[234] server error for \S+/v1\.\d+/
  # In a test, a layer or a snapshot is more likely part of a model, so the line must name the engine.
  - cause: engine
    phases: [test]
    match: &lost |
      transport is closing|grpc: the (?:client )?connection is (?:closing|unavailable)|failed to dial grpc
      (?:shim|containerd|runc).{0,160}(?:context deadline exceeded|connection refused|connection reset|broken pipe)
      runc did not terminate succes+fully: exit status 255|failed to start shim.{0,80}eof|rpc error: code = unavailable
      (?:layer|snapshot)\b.{0,120}(?:not known|does not exist)|failed to get layer|content digest \S+ not found
      (?:remove|removal|unlinkat|unmount|overlay|devicemapper).{0,250}device or resource busy|device is busy
      failed to create endpoint|endpoint with name \S+ already exists|failed to (?:add interface|set gateway)
      removal of container \S+ is already in progress|marked for removal|did not receive an exit event
      error reading from server: eof|no active session|frontend grpc server closed|ref \S+ locked
      timeout waiting for systemd|unable to (?:start unit|apply cgroup).{0,200}(?:timed? ?out|disconnected)
      error creating overlay mount.{0,200}no such file|rwlayer of container \S+ is unexpectedly nil
      (?:read init-p|init pipe).{0,60}(?:connection reset|broken pipe|eof)|\blease .{0,80}(?:not found|does not exist)
      failed to (?:register layer|commit snapshot).{0,200}rename .{0,300}(?:file exists|not empty|no such file)
      failed to (?:load cache|apply diffs).{0,200}not found|snapshot\b.{0,120}already exists|failed to get new shm lock manager.{0,200}file exists
      error downloading dependent layers|cannot start container.{0,120}link not found
      applylayer exit status 1.{0,200}no such file|inconsistent graph state|failed to get state for index|failed to solve.{0,80}no such job|failed to receive status
      /var/lib/(?:docker|containerd)/(?:overlay2|tmp|image|containers|io\.containerd).{0,300}(?:no such file|file exists|not empty)
    also: *runtime
  - cause: engine
    phases: [image, start]
    match: *lost
    unless: &registry |
      \b(?:get|head) \\?"?https?://|/v2/|registry(?:-1)?\.|:443\b
  - cause: engine
    phases: [start]
    match:
      - *broken
      - |
        remotedisconnected|no such container|response ended prematurely
    unless: [*registry, *pull, *refused]

  # A failed download gives its reason first, often as a warning, and its last line may even deny that the file exists.
  - cause: host
    match: *unfetched
    because: *untrusted
  - cause: network
    match: &not_listed |
      from versions: (?:none|\))|unable to locate package|has no installation candidate|some index files failed to download
      unable to select packages|version that satisfies the requirement \S+$
    because: |
      retry\(total=0\b|could not fetch url .{0,400}(?:connection|ssleof|timed out|too many 5\d\d|(?:429|5\d\d) \w+ error)
      failed to fetch .{0,300}(?:resolv|connect|timed out|unreachable|mismatch|unexpected size|\s(?:429|5\d\d)\s)
      failed to fetch .{0,300}(?:undetermined error|error reading from server|gnutls|handshake)
      temporary error \(try again|network error \(check|dns lookup error
  - cause: incompatible
    match: |
      no matching distribution found
    because: |
      none of the wheel's tags .{0,200}are compatible

  # pip takes a cut download for a whole one, and only its progress bar tells.
  - cause: network
    match: |
      do not match the hashes|wheel .{0,400}is invalid|badzipfile
    because: |
      mb [\d.]+ [km]b/s eta (?!0:00:00)\d|^\s*unknown package:|located at \S*pip-unpack-
    within: 8

  - cause: network
    phases: [image]
    within: 15
    match: *cut
  - cause: network
    phases: [test]
    through: |
      download|fetch|/torch/hub\.py|/(?:data|file)_utils\.py
    match: *cut

  - cause: config
    phases: [test]
    since: [*progress, *fetching]
    match: *refused
    unless: *local
  - cause: config
    phases: [image, start]
    since: *progress
    match: *refused

  # In a test, the server on this machine is the code under test, and a lost rank has failed for a reason of its own.
  - cause: network
    phases: [test]
    within: 30
    since: &latest [*progress, *raised]
    match: [*unreachable, *passing, *transfer]
    unless:
      - *local
      - *ranks
      - |
        # A refusal that names no peer, or the peer's own words when it is no web server.
        connection refused|all connection attempts failed|^(?:\w+\.)*\w*(?:redis|operational|zmq|rpc)\w*error
  - cause: network
    phases: [test]
    within: 30
    since: *latest
    match: *broken
    also: *remote
    unless:
      - *local
      - *ranks
      - &advice |
        \b(?:see|visit|refer to|report|details|information|documentation)\b.{0,80}https?://|://\S*(?:docs?[./]|/issues)
        --[\w-]*timeout|did not complete successfully|returned (?:a )?non-zero
  - cause: network
    phases: [test]
    through: |
      /(?:ssl|ftplib|http/client|urllib/request)\.py|/(?:urllib3|requests|httpx|httpcore|aiohttp|botocore|fsspec)/
    match: |
      ^(?:socket\.timeout|[\w.]*timeouterror|connection\w+error|ssl\.ssl(?:eof|syscall|zeroreturn)error)\b
      connection refused|all connection attempts failed
    unless: &ours [*local, *ranks]
  - cause: engine
    phases: [image]
    within: 1
    match: |
      ^(?:[\w.]*connectionerror: )?\('connection aborted
  - cause: network
    phases: [image, start]
    within: 60
    since: *progress
    match: [*unreachable, *passing, *transfer]
  - cause: network
    phases: [image, start]
    within: 60
    since: *progress
    match: *broken
    also: [*remote, *pull, *unfetched]
    unless: *advice
  - cause: network
    phases: [image, start]
    within: 10
    match: |
      connection (?:refused|failed)|i/o timeout|(?:^|: |\(")(?:unexpected )?eof(?:"\))?$|operation timed out
      too many requests|rate limit exceeded|service unavailable|(?:retry|try again) (?:later|in a few)|could not reach any
      read/write on closed pipe|client connection lost|could not install packages due to an \w+: .{0,300}(?:connection|timed out)
    unless: |
      syntax|parsing (?!http|image)
  - cause: config
    within: 30
    match: *unfetched
    because: *refused
    unless: *local

  - cause: config
    match: |
      no such image|unable to find image .{0,200}not found|failed to resolve (?:reference|source metadata).{0,300}not found
      no matching distribution found|could not find a version that satisfies|resolutionimpossible
      \b(?:s3|gs|hf)://\S+ (?:does not exist|not found)|couldn't find (?:file|cache|a dataset script) at
      conflicting dependencies|no solution found when resolving|not found in the package registry|invalid requirement
      could not open requirements file|do not match the hashes|externally.managed.environment
      unable to locate package|has no installation candidate|unmet dependencies|does not have a release file
      no_pubkey|packagesnotfounderror|unsatisfiableerror|nothing provides|unavailableinvalidchannel
      couldn't find remote ref|remote branch \S+ not found|repositorynotfounderror|gatedrepoerror
      ^\S*sh: (?:line \d+: |\d+: )?\S+: (?:no such file or directory|permission denied)|bad interpreter
      cannot use gpu because you have installed cpu|libdevice not found|(?:couldn't|could not|cannot) find ptxas
      no cmake_\w+_compiler could be found|no rule to make target|could not find a package configuration file
      no tests (?:ran|were found|collected)|^ran 0 tests|collected 0 items$|^=* ?\d+ deselected(?:, \d+ warnings?)? in\b
      error: file or directory not found|^error: not found: |error: unrecognized arguments|^error: usage:
      not enough slots available|attempt to run as root|could not access or execute an executable
      invalid device ordinal|invalid_?device\b|duplicate gpu detected|environment variable \w+ expected, but not set
      invalid mount config|bind source path does not exist|unable to find (?:user|group)
      dockerfile parse error|unknown instruction: |copy failed: .{0,200}(?:not found|no such file|outside the build context)
      no urls in mirrorlist|repository '\S+' does not exist|hash mismatch for
      no match for argument|unable to find a match|unable to select packages|could not solve for environment specs
      resolvepackagenotfound|distributionnotfound|packagenotfounderror|invalid nccl_comm_id|revisionnotfounderror
      unable to launch the specified application|more processes than cpus|number of gpus per node must be
      error: (?:the following arguments are required|argument \S+: invalid choice)|unknown flags? in xla_flags|unknown command line flag
      but torch\.cuda\.device_count\(\) is|unable to find the specified executable|gated repo

  # No line settles it, but a download failed, and some line says why.
  - cause: network
    within: 30
    since: *progress
    match: *unfetched
    because: [*unreachable, *passing, *transfer]
    unless: *ours
  # A file that its index lists, and that no server refused.
  - cause: network
    phases: [image]
    within: 10
    match: |
      ^\s*e: failed to fetch https?:|all mirrors were already tried|no more mirrors to try|^(?:\w*error: )?fetch failed$
    unless: |
      \s[34]\d\d\s
  - cause: network
    phases: [image]
    within: 3
    warnings: true
    match: |
      failed to fetch|retry\(total=0\b|some index files failed
    because: [*unreachable, *passing, *transfer, *broken]

  # A download from another machine that failed, where nothing says that the file is missing or wrong.
  - cause: config
    within: 10
    match: *unfetched
    because: |
      checksum|(?:hash|md5|sha\d*)\w* (?:\w+ )?(?:mismatch|do(?:es)? not match|check failed)|not found|does not exist|no such file
      permission denied|\bbuild\w* (?:backend|fail)|(?:status|code|error|http)\W{1,4}[34]\d\d\b|\s[34]\d\d\s|offline
    phases: [image]
  - cause: network
    within: 10
    since: *latest
    match: *unfetched
    also: *remote
    unless:
      - *local
      - *advice
      - |
        checksum|hash|md5|sha\d|not found|not exist|no such|permission|denied|invalid|\b[34]\d\d\b|offline|and build

  # What is left of the engine's own faults, now that the mistakes which it only reports have been named.
  - cause: engine
    phases: [image, start]
    within: 8
    match: |
      (?:containerd|shim|runc|crun|conmon|oci runtime|rpc error|daemon).{0,200}(?:time(?:d )?out|deadline|already exists)
      failed to (?:start|create) (?:containerd|shim) task(?!.*(?:exec|mount|permi|invalid|hook|chdir|container process))
      cannot start a (?:stopped process|container that has stopped)|container \S+ is (?:not running|restarting)
      failed to (?:set ?up|create) (?:container )?(?:network|sandbox)|iptables.{0,200}(?:xtables lock|temporarily unav)
      driver failed programming external connectivity|failed to (?:prepare|create) (?:extraction )?snapshot
      failed to register layer|(?:apply|applying) cgroup configuration|(?:configuring|setting up) network namespace
    unless: |
      permission denied|not permitted|read-only|not supported|invalid (?:tar|port|ip|address)|lchown|quota|memory\.|cpuset\.
  # The runtime's inner parts word their faults in endless ways, but reject a bad request in few.
  - cause: engine
    phases: [image, start]
    within: 3
    match: |
      containerd|\bshim\b|\brunc\b|\bcrun\b|conmon|netavark|oci runtime|rpc error|cannot start container|runtime spec
      (?:daemon: |failed to solve).{0,300}(?:already exists|file exists|unhealthy|\bbusy\b|layer|overlay|sandbox|veth)
    unless: &bad_request |
      exec(?::| failed| user)|executable|invalid|unknown (?:flag|option|capab|user|field)|not (?:supported|allowed|permitted)
      permission|denied|unauthorized|forbidden|not a directory|is a directory|read-only|chdir|\bhook\b|sysctl|rlimit
      error mounting|exit code|did not complete|dockerfile parse|not found|no such (?:image|user)|must be|unsupported
      container init|start(?:ing)? container process|did not terminate|certificate|http response to https|minimum|out of range|--[\w-]*timeout
  - cause: engine
    phases: [start]
    within: 3
    match: |
      timed out|timeout (?:waiting|exceeded|expired)
  - cause: network
    phases: [image]
    within: 3
    match: |
      error pulling image|failed to (?:copy|do request|fetch (?:anonymous|oauth) token)|(?:reading|writing) blob
      pinging container registry|download failed after attempts
    unless: *bad_request
  - cause: network
    phases: [image]
    within: 5
    match: |
      (?:download|fetch|pull|clon|connect).{0,300}(?:time(?:d )? ?out\b|connection (?:error|failed|closed|lost|aborted))
    unless: |
      --[\w-]*timeout

  # A fabric reports a rank that has died as it does a dead link.
  - cause: crash
    match: *fabric
    because: |
      segmentation fault|\bsegfault\b|\bsig(?:segv|bus|fpe)\b|\bsignal:? (?:7|8|11)\b
  - cause: oom
    match: *fabric
    because: &rank_killed |
      exited on signal 9\b|terminated with signal sigkill|failed \(exitcode: -9\)
  - cause: device
    link: true
    since: *progress
    match: *fabric
  - cause: device
    link: true
    match: |
      watchdog caught collective operation timeout
    because: *fabric
  # Ranks also give up on each other when one of them fails for a reason of its own, so this stands low.
  - cause: contention
    match: |
      rendezvoustimeouterror|diststoreerror.{0,80}time(?:d )?out|timed out initializing process group
      client socket has timed out|timed out after \d+ seconds waiting for clients|connect\(\) timed out
      ^(?:runtimeerror|\S*distnetworkerror): socket timeout|store->get.{0,60}(?:socket|wait) timeout
      tcp client failed to connect.{0,120}timed out|diststoreerror: wait timeout|connectfullmesh failed.{0,200}time(?:d )?out
      deadline_exceeded.{0,200}(?:registertask|pjrt_client_connect|barrier timed out.{0,60}(?:connect|init|register))
      timed out waiting for (?:all )?(?:services|tasks|\w+ \w+) to start
  - cause: timeout
    match: |
      failed: timeout (?:\(?>|after)|^\++ timeout \++$|\*\*\*timeout\b|due to time limit
      watchdog caught collective operation timeout|launch timed out and was terminated|error_?launch_?time_?out
      watchdog got stuck for \d+|test timeout expired|timeout of \d+ ?ms exceeded|^panic: test timed out
      timed out waiting \d+ms for (?:recv|send) operation|^(?:subprocess\.)?timeoutexpired: |^timeout \(\d+:\d\d:\d\d\)!
      ^//\S+ +timeout in \d|^timeout: //|^-- test timed out|^\s*\d+ - \S+ \(timeout\)|process \d+ (?:terminated or )?timed out after
      exceeded the maximum execution time|execution took longer than|too long with no output|no output has been received

  # No GPU was seen. A warning may say why.
  - cause: incompatible
    match: &no_gpu |
      no (?:cuda|hip) gpus are available|no (?:cuda|rocm)-capable device|(?:cuda_?|hip)error_?no_?device
      cuda.{0,160}\b(?:30|999)\W{1,4}unknown error
      no visible gpu devices|cuda:? unknown error|cuda driver initialization failed|failed call to cuinit
      cuda_?error_?(?:unknown|initializationerror)|cuinit.{0,20}fail|cudevicegetcount.{0,40}initialization error|hsa_init fail|unable to initialize backend '(?:cuda|rocm)
      cannot compute on the gpu|no (?:gpus?|devices) (?:were )?(?:found|detected)|no supported devices found for platform
    because: *incompatible
  - cause: device
    match: *no_gpu
    because: *faulty
  # A library that could not start says why on an earlier line.
  - cause: incompatible
    match: &not_started |
      failed to get convolution algorithm|dnn library is not found|fail to find the dnn implementation|blas \w+ launch failed
      (?:cudnn|cublas|cusolver)_status_(?:not_initialized|internal_error)|attempting to perform blas operation
    because: *incompatible
  - cause: oom
    match: *not_started
    because: |
      error_out_of_memory|status_alloc_failed
  - cause: config
    match: *no_gpu
    because: |
      cannot dlopen some gpu libraries|cuda-enabled jaxlib is not installed|unable to load cu(?:dnn|blas|sparse|solver)
  # The driver's word for a GPU that stopped answering. At start-up it more often means a broken installation.
  - cause: device
    match: |
      cuda (?:runtime )?error(?: \((?:30|999)\) )?: unknown error
    unless: |
      thcgeneral|init|getdevicecount|cannot compute on the gpu
  - cause: host
    match: *no_gpu
  - cause: host
    match: |
      error running (?:prestart |createcontainer )?hook|procready not received

  - cause: crash
    match: |
      segmentation fault|\bsegfault\b|memory critical error|\bsig(?:segv|abrt|bus|fpe)\b|\bbus error|core dumped|^aborted$|fatal python error
      terminate called (?:after|without)|floating point exception|\bsignal:? (?:6|7|8|11)\b|exitcode ?: -(?:6|7|8|11)\b
      worker '\w+' crashed
  # As with the shell's "Killed": where nothing else went wrong, it is the kernel that sends this signal.
  - cause: oom
    match:
      - *rank_killed
      - |
        (?:exit|non-zero) code: 137$|non-zero exit status 137\b
  # The compiler's own words have scrolled away.
  - cause: config
    phases: [image]
    match: |
      error compiling objects for extension
