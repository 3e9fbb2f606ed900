# Part of shim.sh. `NODE_OPTIONS=--experimental-vm-modules jest` has dropped the hook.
af_word="--require \"$af_folder/node/preload.cjs\""
case ${NODE_OPTIONS-} in
*"$af_word"*) NODE_OPTIONS=${NODE_OPTIONS%%"$af_word"*}${NODE_OPTIONS#*"$af_word"} ;;
esac
case " $* ${NODE_OPTIONS-} " in
*" --permission "* | *" --experimental-permission "*) ;; # Node may not read the hook, and would stop.
*) export NODE_OPTIONS="${NODE_OPTIONS-} $af_word" ;;
esac
